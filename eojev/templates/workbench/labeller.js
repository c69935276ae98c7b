// The panel beside the map: what the next key labels, and why.
import { AnswerPad } from "../labelling/answer_pad.js";
import { noteInPlaceOfCard, showCard, showInPlaceOfCard } from "../labelling/chip_view.js";
import { byId, counted, element, say } from "../labelling/dom.js";
import { nameOfLabel } from "../labelling/questions.js";
import { addressOf } from "./api.js";
import { cssColours } from "./colours.js";
import { sendLabel, sendUndo } from "./outbox.js";
import * as queue from "./queue.js";
import { run, state, update, watch } from "./state.js";
import { asSentence, complain } from "./trouble.js";

const SELECTED_SHOWN = 21;
const WHY = {
  diverse: "Proposed for variety",
  uncertain: "Proposed, as the model is unsure",
  random: "Drawn at random",
  picked: "Your pick",
};
const AT_THE_END = {
  teach: "Every chip has a label.",
  audit: "Every chip of the audit has a label. Stop, to see the map.",
  finish: "No chip is left for an analyst. Download the results.",
};

const pad = new AnswerPad({ record, moveOn, back: queue.back, skip: queue.skip, undo }, run.cantTell);
let pictured = null; // what the pictures show now

// Before anything else takes the place of what is being labelled. False if the number box holds a mistake.
export const keepTyped = () => pad.keepTyped();

const questionAsked = () =>
  state.current?.card.reworded.find(({ name }) => name === state.question.name) ?? state.question;

function record(label) {
  const isOfOneChip = !state.selection.length;
  const ask = state.current?.ask;
  const chips = isOfOneChip ? [ask.chip] : state.selection;
  const question = state.question.name;
  if (chips.includes(ask?.chip) && !ask.isAudited) ask.label = label;
  queue.noteLabelled(chips, question);
  sendLabel({ question, chips, label, draw: isOfOneChip ? ask.draw : "picked" });
  const what = isOfOneChip ? ask.id : counted(chips.length, "chip");
  say("last", `Last: you said ${nameOfLabel(questionAsked(), label)} for ${what}.`);
}

function moveOn() {
  const isCurrentDone = !state.selection.length || state.selection.includes(state.current?.ask.chip);
  update({ selection: [] });
  if (isCurrentDone) queue.moveOn();
}

function undo() {
  update({ selection: [] });
  return queue.holding(async () => {
    const { chips, question } = await sendUndo();
    say("last", `Took back the label of ${counted(chips.length, "chip")}.`);
    if (chips.length === 1 && state.step !== "audit") await queue.pick(chips[0], question);
  });
}

function show() {
  const { selection, current, question, step } = state;
  if (selection.length) showSelection();
  else if (current) showCurrent();
  else showNothing();
  const ask = selection.length ? null : current?.ask;
  const canLabel = state.isOnline && !state.pendingChoices && (selection.length > 0 || (ask && !ask.isAudited));
  const subject = ask ? `${ask.chip} ${ask.question}` : selection;
  const asked = ask ? questionAsked() : question;
  const colours = asked === question && !question.number ? cssColours(question) : [];
  pad.show({ subject: canLabel ? subject : null, question: asked, label: ask?.label, answer: ask?.answer, colours });
  byId("unclear").disabled = !canLabel;
  byId("back").hidden = byId("next").hidden = step === "audit";
  byId("back").disabled = !queue.canGoBack();
  byId("lookalikes").hidden = !ask || step === "audit";
}

function showSelection() {
  byId("why").textContent =
    `${counted(state.selection.length, "chip")} selected. One key labels them all; Esc drops them.`;
  if (pictured === state.selection) return;
  pictured = state.selection;
  const thumbnail = (chip) => element("img", { src: addressOf("thumbnail", { chip, view: state.view }), alt: "" });
  showInPlaceOfCard(element("div", { className: "chosen" }, ...pictured.slice(0, SELECTED_SHOWN).map(thumbnail)));
}

function showCurrent() {
  const { ask, card } = state.current;
  let why = ask.reason ? `Not accepted: ${ask.reason}` : WHY[ask.draw];
  if (ask.isAudited) why = "Labelled in the audit, so it cannot be changed";
  byId("why").textContent = byId("why").title = why;
  if (pictured === `${ask.chip} ${state.view}`) return;
  pictured = `${ask.chip} ${state.view}`;
  if (card.error) noteInPlaceOfCard(asSentence(card.error));
  else showCard(card, state.view);
}

function showNothing() {
  pictured = null;
  byId("why").textContent = "";
  const skipped = queue.skippedCount();
  const atTheEnd = skipped
    ? `Only the ${counted(skipped, "chip")} that you skipped are left. Press \u2192 to see them again.`
    : AT_THE_END[state.step];
  noteInPlaceOfCard(state.isExhausted ? atTheEnd : "Finding the next chip\u2026");
}

// From the map or a grid. `find` gives the chip, if there is one.
export function pick(find) {
  return choosing(async () => {
    const chip = await find();
    if (chip !== undefined) await queue.pick(chip);
  });
}

export function select(chips) {
  if (mayChoose()) update({ selection: chips });
}

// A key that comes before the server's reply is meant for the new choice, and must not label the old one.
export async function choosing(choose) {
  if (!mayChoose()) return;
  update({ pendingChoices: state.pendingChoices + 1 });
  await choose().finally(() => update({ pendingChoices: state.pendingChoices - 1 }));
}

function mayChoose() {
  if (state.step === "audit") complain("an audit takes its chips one by one, in their drawn order");
  return state.step !== "audit" && keepTyped();
}

watch(["current", "selection", "pendingChoices", "isExhausted"], show);
watch(["question", "view", "step", "isOnline", "hasSafeColours"], show);
watch(["step"], () => say("last", ""));
