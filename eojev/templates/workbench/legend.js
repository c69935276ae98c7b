// The layer that is shown, and its key. A click on a class shows it alone.
import { byId, element, inFigures, onCommand, percent, rounded } from "../labelling/dom.js";
import { ANALYST_STRIPES, coloursOfLayer, cssColour, cssColours } from "./colours.js";
import { withStorage } from "./outbox.js";
import { run, state, update, watch } from "./state.js";

const SAFE_COLOURS = "eojev-safe-colours";
const radios = [...byId("layers").querySelectorAll("input")];

const showLayer = (layer) => update({ layer, isolated: null });

function showChoices() {
  const layers = state.status?.layers;
  for (const radio of radios) {
    radio.checked = radio.value === state.layer;
    radio.disabled = radio.value === "accepted" && !layers?.isJudged;
  }
  if (layers && state.layer === "accepted" && !layers.isJudged) showLayer("answers");
  byId("layers").hidden = state.step === "audit";
  byId("blind").hidden = state.step !== "audit";
  byId("opacity").hidden = state.step === "audit" || !run.map;
}

function showKey() {
  const { question, layer, status } = state;
  const layers = status?.question === question.name ? status.layers : null;
  const isARamp = Boolean(layers) && (layer === "uncertainty" || (layer && question.number));
  const isCounted = state.step === "teach" && !question.number;
  byId("key-title").replaceChildren(
    titleOf(isARamp),
    element("span", { className: "faint" }, isCounted && !isARamp ? "labels" : ""),
  );
  byId("key").hidden = Boolean(question.number) && !isARamp;
  byId("ramp").hidden = !isARamp;
  byId("classes").hidden = isARamp;
  byId("safe-colours").parentElement.hidden = question.type !== "choice" || isARamp;
  if (isARamp) showRamp(layers);
  else if (!question.number) showClasses(isCounted ? new Map(status.taught) : null, Boolean(layers && layer));
}

function titleOf(isARamp) {
  const { question, layer } = state;
  if (!isARamp) return "Classes";
  if (layer !== "uncertainty") return question.name;
  return question.number ? "Width of the interval" : "The model's own doubt";
}

function showRamp({ valueLimits, doubtLimits }) {
  const { number } = state.question;
  const [bar, ends] = byId("ramp").children;
  bar.style.background = `linear-gradient(to right, ${coloursOfLayer().map(cssColour).join(",")})`;
  (state.layer === "uncertainty" ? doubtLimits : valueLimits).forEach((limit, end) => {
    ends.children[end].textContent = number ? `${rounded(limit)} ${number.unit}` : percent(limit);
  });
}

function showClasses(counts, canIsolate) {
  const colours = cssColours(state.question);
  const entries = state.question.options.map(({ key, name }, code) => ({
    name,
    code,
    colour: colours[code],
    count: counts && (counts.get(key) ?? 0),
  }));
  if (canIsolate && state.layer === "accepted")
    entries.push({ name: "for an analyst", code: run.codes.forAnAnalyst, colour: ANALYST_STRIPES, count: null });
  const focused = [...byId("classes").children].indexOf(document.activeElement);
  byId("classes").replaceChildren(...entries.map((entry) => entryOf(entry, canIsolate)));
  byId("classes").children[focused]?.focus();
}

function entryOf({ name, code, colour, count }, canIsolate) {
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = colour;
  const figure =
    count === null
      ? ""
      : element("span", { className: `count faint ${count ? "" : "lacks"}` }, count ? inFigures(count) : "none");
  const button = element(
    "button",
    { disabled: !canIsolate, title: canIsolate ? "Show only this" : "" },
    swatch,
    element("span", { className: "name" }, name),
    figure,
  );
  button.setAttribute("aria-pressed", state.isolated === code);
  button.addEventListener("click", () => update({ isolated: state.isolated === code ? null : code }));
  return button;
}

export function startLegend() {
  for (const radio of radios) radio.addEventListener("change", () => showLayer(radio.value));
  onCommand("v", () => {
    const layers = radios.filter((radio) => !radio.disabled).map((radio) => radio.value);
    showLayer(layers[(layers.indexOf(state.layer) + 1) % layers.length]);
  });
  byId("safe-colours").checked = withStorage(() => localStorage.getItem(SAFE_COLOURS)) === "true";
  byId("safe-colours").addEventListener("change", ({ target: { checked } }) => {
    withStorage(() => localStorage.setItem(SAFE_COLOURS, checked));
    update({ hasSafeColours: checked });
  });
  update({ hasSafeColours: byId("safe-colours").checked });

  watch(["step"], () => showLayer(state.step === "finish" ? "accepted" : "answers"));
  watch(["question"], () => update({ isolated: null }));
  watch(["status", "layer"], showChoices);
  watch(["status", "layer", "isolated", "hasSafeColours"], showKey);
}
