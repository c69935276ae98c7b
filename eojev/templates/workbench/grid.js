// Chips side by side: a chip's lookalikes or, in a run with no geography, all of them in the map's place.
import { byId, element, inFigures, onCommand, percent } from "../labelling/dom.js";
import { describeAnswer, nameOfLabel } from "../labelling/questions.js";
import { addressOf, get } from "./api.js";
import { onBoxDrag } from "./box_drag.js";
import { ANALYST_STRIPES, coloursOfLayer, cssColour } from "./colours.js";
import { pick, select } from "./labeller.js";
import { latestOnly, run, state, update, watch } from "./state.js";

const grid = byId("grid");
let page = { cells: [], start: 0, size: 0, total: 0 };
let start = 0;

const isOpen = () => state.lookalikesOf !== null || !run.map;

const reload = latestOnly(async () => {
  const { lookalikesOf, layer, isolated } = state;
  const question = state.question.name;
  if (lookalikesOf) return { lookalikesOf, cells: await get("lookalikes", { chip: lookalikesOf.chip, question }) };
  const filters = { ...(layer && { layer }), ...(isolated !== null && { code: isolated }) };
  return { lookalikesOf, start, ...(await get("grid", { question, start, ...filters })) };
}, showPage);

function showPage(loaded) {
  if (loaded.lookalikesOf !== state.lookalikesOf) return;
  if (loaded.start > 0 && !loaded.cells.length) return turnTo(0);
  page = loaded;
  const { cells, total, lookalikesOf } = page;
  const range = total
    ? `Chips ${inFigures(page.start + 1)} to ${inFigures(page.start + cells.length)} of ${inFigures(total)}`
    : "No such chips";
  byId("grid-title").textContent = lookalikesOf
    ? `Like ${lookalikesOf.id}. Select those of one kind, and label them.`
    : range;
  byId("grid-back").disabled = !page.start;
  byId("grid-next").disabled = page.start + cells.length >= total;
  // Cells stay in their places, and so does the focus.
  while (grid.children.length > cells.length) grid.lastChild.remove();
  while (grid.children.length < cells.length) grid.append(emptyCell());
  cells.forEach((cell, place) => fill(grid.children[place], cell));
  if (cells.length && !grid.querySelector("[tabindex='0']")) grid.firstChild.tabIndex = 0;
  if (cells.length && document.activeElement === grid) focusOn(0);
  showMarks();
}

function emptyCell() {
  const caption = element("p", {}, element("span", { className: "swatch" }), element("span"));
  return element(
    "div",
    { className: "cell", role: "option", tabIndex: -1 },
    element("img", { alt: "", draggable: false }),
    caption,
  );
}

function fill(shown, { chip, id, label, answer, code }) {
  const { question } = state;
  const [image, { firstChild: swatch, lastChild: text }] = shown.children;
  const address = addressOf("thumbnail", { chip, view: state.view });
  // A new element is blank until it has loaded. The old one would show another chip's picture.
  if (image.getAttribute("src") !== address)
    image.replaceWith(element("img", { src: address, alt: "", draggable: false }));
  const colour = coloursOfLayer()[code];
  swatch.hidden = !colour && code !== run.codes.forAnAnalyst;
  swatch.style.background = colour ? cssColour(colour) : ANALYST_STRIPES;
  text.textContent = label === null ? captionOf(answer) : `\u2713 ${nameOfLabel(question, label)}`;
  text.className = label === null ? "" : "given";
  shown.title = [id, answer && describeAnswer(question, answer), label !== null && text.textContent]
    .filter(Boolean)
    .join("\n");
}

function captionOf(answer) {
  const { question, layer, lookalikesOf } = state;
  if (!answer || !(layer || lookalikesOf)) return "\u00a0";
  if (question.number) return describeAnswer(question, answer);
  const name = nameOfLabel(question, answer.key);
  return layer === "uncertainty" ? `${percent(Math.max(...answer.probabilities))} ${name}` : name;
}

function showMarks() {
  page.cells.forEach(({ chip }, place) => {
    grid.children[place].setAttribute("aria-selected", state.selection.includes(chip));
    grid.children[place].setAttribute("aria-current", chip === state.current?.ask.chip);
  });
}

function focusOn(place) {
  if (!grid.children[place]) return;
  [...grid.children].forEach((cell, each) => (cell.tabIndex = each === place ? 0 : -1));
  grid.children[place].focus();
}

export const focusTheGrid = () => isOpen() && (grid.querySelector("[tabindex='0']") ?? grid).focus();

function toggle(chip) {
  select(state.selection.includes(chip) ? state.selection.filter((each) => each !== chip) : [...state.selection, chip]);
}

const selectAll = () => select(page.cells.map(({ chip }) => chip));

function turnTo(first) {
  start = Math.max(0, first);
  if (isOpen()) reload();
}

function onKey(event) {
  const place = [...grid.children].indexOf(event.target);
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (place < 0) return;
  if (step) focusOn(place + step);
  else if (event.key === " ") toggle(page.cells[place].chip);
  else if (event.key === "Enter") pick(() => page.cells[place].chip);
  else if (event.key.toLowerCase() === "a" && (event.ctrlKey || event.metaKey)) selectAll();
  else return;
  event.preventDefault();
}

function onClick(event) {
  const place = [...grid.children].indexOf(event.target.closest(".cell"));
  if (place < 0) return;
  focusOn(place);
  const adds = state.lookalikesOf || state.selection.length || event.shiftKey || event.ctrlKey || event.metaKey;
  const { chip } = page.cells[place];
  if (adds) toggle(chip);
  else pick(() => chip);
}

function onBox({ left, top, right, bottom }) {
  const touched = page.cells.filter((_, place) => {
    const cell = grid.children[place].getBoundingClientRect();
    return cell.left < right && cell.right > left && cell.top < bottom && cell.bottom > top;
  });
  select([...new Set([...state.selection, ...touched.map(({ chip }) => chip)])]);
}

function showFrame() {
  const isOfLookalikes = state.lookalikesOf !== null;
  byId("grid-frame").hidden = !isOpen();
  byId("map-frame").inert = isOpen();
  byId("grid-close").hidden = !isOfLookalikes;
  byId("grid-back").hidden = byId("grid-next").hidden = isOfLookalikes;
  byId("grid-title").textContent = isOfLookalikes ? "Finding lookalikes\u2026" : "";
  page = { cells: [] };
  grid.replaceChildren();
  if (isOfLookalikes) grid.focus();
  if (isOpen()) reload();
}

export function startGrid() {
  grid.tabIndex = -1;
  grid.addEventListener("keydown", onKey);
  grid.addEventListener("click", onClick);
  onBoxDrag(grid, (event) => event.pointerType !== "touch", onBox);
  byId("select-all").addEventListener("click", selectAll);
  byId("grid-back").addEventListener("click", () => turnTo(start - page.size));
  byId("grid-next").addEventListener("click", () => turnTo(start + page.size));
  byId("grid-close").addEventListener("click", () => update({ lookalikesOf: null, selection: [] }));
  onCommand(
    "l",
    () => state.step !== "audit" && state.current && update({ lookalikesOf: { ...state.current.ask } }),
    "lookalikes",
  );

  watch(["lookalikesOf"], showFrame);
  watch(["selection", "current"], showMarks);
  watch(["layer", "isolated", "question"], () => turnTo(0));
  watch(["labelsVersion", "view", "hasSafeColours"], () => isOpen() && reload());
  // Chips must not change places under a person who is selecting them.
  watch(["answersVersion"], () => isOpen() && !state.selection.length && reload());
  watch(["step"], () => (byId("select-all").hidden = state.step === "audit"));
  showFrame();
}
