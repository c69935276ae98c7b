// From a layer's codes to colours.
import { run, state } from "./state.js";

// Paul Tol's "muted" scheme and Okabe and Ito's orange, which stay apart under each kind of colour blindness.
const SAFE = [
  "#332288",
  "#ddcc77",
  "#88ccee",
  "#117733",
  "#cc6677",
  "#44aa99",
  "#882255",
  "#dddddd",
  "#999933",
  "#aa4499",
  "#e69f00",
  "#222222",
];
const SAFE_RGB = SAFE.map((hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)));

export const ANALYST_STRIPES = "repeating-linear-gradient(135deg, white 0 3px, #1c2733 3px 4px)";

// Of each option or, for a number, of each step of its ramp. Ordered ones run from light to dark already.
export function coloursOf(question) {
  if (!state.hasSafeColours || question.type !== "choice") return question.colours;
  return question.options.map((_, option) => SAFE_RGB[option % SAFE_RGB.length]);
}

export const coloursOfLayer = () => (state.layer === "uncertainty" ? run.doubtColours : coloursOf(state.question));
export const cssColour = ([red, green, blue]) => `rgb(${red} ${green} ${blue})`;
export const cssColours = (question) => coloursOf(question).map(cssColour);
export const inkOn = ([red, green, blue]) => (0.3 * red + 0.59 * green + 0.11 * blue > 140 ? "black" : "white");

// Pixels as ImageData holds them, by code. The second table is for the pixels of a stripe.
export function pixelTables() {
  const { forAnAnalyst, atAnEdge } = run.codes;
  const tables = [0, 1].map(() => new Uint8ClampedArray(4 * 2 * atAnEdge));
  const set = (table, code, colour) => {
    if (state.isolated !== null && code !== state.isolated) return;
    table.set([...colour, 255], 4 * code);
    table.set([...colour.map((level) => 0.6 * level), 255], 4 * (code + atAnEdge));
  };
  for (const table of tables) coloursOfLayer().forEach((colour, code) => set(table, code, colour));
  set(tables[0], forAnAnalyst, [255, 255, 255]);
  set(tables[1], forAnAnalyst, [28, 39, 51]);
  return tables.map((table) => new Uint32Array(table.buffer));
}
