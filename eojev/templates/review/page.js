// The one-file page: a fixed queue of chips, labelled in turn and saved as a file.
import { AnswerPad } from "../labelling/answer_pad.js";
import { noteInPlaceOfCard, showCard } from "../labelling/chip_view.js";
import { byId, counted, download, onCommand, say } from "../labelling/dom.js";
import { nameOfLabel } from "../labelling/questions.js";
import { labelFile } from "./label_file.js";
import { Work, labelsOfEarlierPages } from "./work.js";

const data = JSON.parse(byId("data").textContent);
const questions = new Map(data.questions.map((question) => [question.name, question]));
const isAudit = data.draw === "random";

// A step is one question about one chip.
const steps = data.chips.flatMap((chip) =>
  chip.asks.map(({ question, answer, own }) => ({
    key: JSON.stringify([chip.id, question]),
    chip,
    question: own ?? questions.get(question),
    answer,
  })),
);
const placeOfStep = new Map(steps.map((step, place) => [step.key, place]));
const END = steps.length;

const work = new Work(`eojev-page ${data.runKey} ${data.pageKey}`, () => show(at));
const pad = new AnswerPad({ record, moveOn, back, skip, undo }, data.cantTell);
let at = 0;
let view = 0;

const labelOf = (step) => work.labelOf(step.key);
const isOpen = (step) => labelOf(step) === null;

function firstOpenFrom(start) {
  const later = steps.findIndex((step, place) => place >= start && isOpen(step));
  const open = later >= 0 ? later : steps.findIndex(isOpen);
  return open >= 0 ? open : END;
}

function record(label) {
  work.record(steps[at].key, label);
}

function moveOn() {
  show(firstOpenFrom(at));
}

function back() {
  show(Math.max(0, at - 1));
}

// An audit that skips its hard chips is no longer random, so it goes on only past labelled ones.
function skip() {
  if (at === END || (isAudit && isOpen(steps[at]))) return;
  show(at + 1 < END ? at + 1 : firstOpenFrom(0));
}

function undo() {
  const last = work.lastStep(placeOfStep);
  if (last === undefined) return;
  work.undo(last);
  show(placeOfStep.get(last));
}

function blink() {
  const views = steps[at]?.chip.pictures.length;
  if (!views) return;
  view = (view + 1) % views;
  showCard(steps[at].chip, view);
}

function show(place) {
  at = place < END ? place : firstOpenFrom(0);
  if (at === END) {
    noteInPlaceOfCard("All chips are labelled. Save the labels to use them.");
    pad.show({ subject: null, question: steps.at(-1).question });
  } else {
    const { key, chip, question, answer } = steps[at];
    showCard(chip, view);
    pad.show({ subject: key, question, answer, label: labelOf(steps[at]) });
  }
  byId("back").disabled = at === 0;
  byId("next").disabled = at === END || (isAudit && isOpen(steps[at]) && !steps[at].question.number);
  showProgress();
}

function showProgress() {
  const done = END - steps.filter(isOpen).length;
  Object.assign(byId("progress"), { max: END, value: done });
  say("count", `${done} of ${END} labelled`);
  say("saved", done > 0 && (work.isSaved ? `Saved as ${data.fileName}, in your downloads` : "Not saved to a file yet"));
  say(
    "notice",
    !work.isKept && "This browser is not keeping your work. Save the labels before you close or reload the page.",
  );
  const last = steps[placeOfStep.get(work.lastStep(placeOfStep))];
  say("last", last && `Last: you said ${nameOfLabel(last.question, labelOf(last))} for ${last.chip.id}.`);
}

function labelsToSave() {
  // An audit is random only as far as it has no gaps. Earlier labels that it came across belong to it.
  const gap = steps.find(isOpen);
  const reached = gap ? data.chips.slice(0, data.chips.indexOf(gap.chip) + 1) : data.chips;
  const audited = new Set(isAudit ? reached.map((chip) => chip.id) : []);
  const labels = data.earlier.map((each) =>
    audited.has(each.id) && questions.has(each.question) ? { ...each, draw: "random" } : each,
  );
  for (const step of steps.filter((each) => !isOpen(each))) {
    const draw = !isAudit || audited.has(step.chip.id) ? data.draw : null;
    labels.push({ id: step.chip.id, question: step.question.name, label: labelOf(step), draw });
  }
  return labels;
}

function saveAs(fileName, labels) {
  download(URL.createObjectURL(labelFile(labels, data.columns, new Map(data.chipKeys))), fileName);
}

function save() {
  if (!pad.keepTyped()) return;
  saveAs(data.fileName, labelsToSave());
  work.markSaved();
  show(at);
}

function offerEarlierLabels() {
  const earlier = work.isKept ? labelsOfEarlierPages(data.runKey) : [];
  say("rescue", earlier.length > 0 && `Save ${counted(earlier.length, "label")} of an earlier release's page`);
  byId("rescue").addEventListener("click", () => saveAs("earlier-labels.csv", earlier));
}

byId("save").addEventListener("click", save);
document.addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "s") return;
  event.preventDefault();
  if (!event.repeat) save();
});
onCommand("b", blink, "blink");
offerEarlierLabels();
show(firstOpenFrom(0));
