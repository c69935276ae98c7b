// How the head is doing, and the step that freezes it.
import { byId, counted, element, inPercent, percent, say } from "../labelling/dom.js";
import { post } from "./api.js";
import { onStep } from "./steps.js";
import { refresh } from "./status.js";
import { state } from "./state.js";

const MOST_CLASSES_NAMED = 6;
const NOTABLE_GAP = 0.02;

const trends = new Map(); // by question: the score at each number of labels, since the page was opened

export function showTeaching() {
  const { status, question } = state;
  const progress = status.progress[question.name];
  const hasAScore = typeof progress.heldOut === "number";
  if (hasAScore) showScore(progress);
  else showFirstSteps();
  showTrend(question, hasAScore && [progress.labels, progress.heldOut]);
  say("lacking", describeLacking());
  byId("void").hidden = !status.isVoid;
  byId("answerer").hidden = !question.hasOwnAnswers;
  byId("uses-head").checked = status.usesHead;
  byId("open-freeze").classList.toggle("primary", Boolean(status.layers));
}

function showFirstSteps() {
  const { status, question } = state;
  byId("score").replaceChildren(counted(status.labels - status.audited, "label"));
  say(
    "score-note",
    question.number ? "Five numbers teach a first head." : "Label a few chips of each class. The map learns as you go.",
  );
}

function showScore({ labels, heldOut, expected, untaught }) {
  const isANumber = Boolean(state.question.number);
  const format = (score) => (isANumber ? score.toFixed(2) : percent(score));
  byId("score").replaceChildren(
    format(heldOut),
    element("small", {}, isANumber ? " held-out R\u00b2" : " held-out accuracy"),
  );
  const notes = [`On ${counted(labels, "label")}.`];
  if (untaught !== null) notes.push(`The model alone gets ${format(untaught)}.`);
  // Proposed chips are the hard ones, so a score on them can fall while the head improves.
  if (expected !== null && expected > heldOut + NOTABLE_GAP)
    notes.push(`They include the hardest chips; expect about ${format(expected)} on the whole run.`);
  say("score-note", notes.join(" "));
}

function showTrend({ name }, point) {
  if (!trends.has(name)) trends.set(name, new Map());
  if (point) trends.get(name).set(...point);
  const points = [...trends.get(name)].sort(([one], [other]) => one - other);
  const [first, last] = [points[0]?.[0], points.at(-1)?.[0]];
  const place = ([labels, score]) =>
    `${(100 * (labels - first)) / (last - first || 1)},${24 * (1 - Math.max(0, score))}`;
  byId("trend").firstElementChild.setAttribute("points", points.map(place).join(" "));
}

function describeLacking() {
  const { question, status } = state;
  const taught = new Map(status.taught);
  const lacking = question.number ? [] : question.options.filter(({ key }) => !taught.has(key)).map(({ name }) => name);
  if (!lacking.length || !taught.size) return "";
  const more = lacking.length > MOST_CLASSES_NAMED ? ` and ${lacking.length - MOST_CLASSES_NAMED} more` : "";
  return `No labels yet, so the head never answers: ${lacking.slice(0, MOST_CLASSES_NAMED).join(", ")}${more}.`;
}

const shareIn = (id) => Number((byId(id).valueAsNumber / 100).toPrecision(6));

byId("uses-head").addEventListener("change", (event) =>
  post("choose", { uses_head: event.target.checked }).finally(refresh),
);
byId("open-freeze").addEventListener("click", () => {
  byId("max-error").value = inPercent(state.status.target.max_error);
  byId("confidence").value = inPercent(state.status.target.confidence);
  say("freeze-caution", state.status.usesHead && describeLacking());
  byId("freeze-dialog").showModal();
});
onStep("freeze", "Freezing\u2026", () => ({ max_error: shareIn("max-error"), confidence: shareIn("confidence") }));
