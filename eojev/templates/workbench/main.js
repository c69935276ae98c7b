// Puts the workbench's parts together.
import { byId, onCommand, say } from "../labelling/dom.js";
import { showAudit } from "./audit_panel.js";
import "./downloads.js";
import { showFinish } from "./finish_panel.js";
import { focusTheGrid, startGrid } from "./grid.js";
import { keepTyped } from "./labeller.js";
import { startLegend } from "./legend.js";
import { startMap } from "./map.js";
import { sendLeftovers } from "./outbox.js";
import { run, state, update, watch } from "./state.js";
import { refresh } from "./status.js";
import { onStep } from "./steps.js";
import { showTeaching } from "./teach_panel.js";

const PANELS = { teach: showTeaching, audit: showAudit, finish: showFinish };

function showStep() {
  if (state.status?.question !== state.question.name) return;
  for (const item of byId("steps").children) {
    item.ariaCurrent = item.dataset.step === state.step ? "step" : null;
    byId(item.dataset.step).hidden = item.dataset.step !== state.step;
  }
  byId("questions").hidden = run.questions.length < 2 || state.step === "audit";
  byId("learning").hidden = !state.status.progress[state.question.name].isLearning || !state.status.labels;
  PANELS[state.step]();
  showCertificate();
}

function showCertificate() {
  const { progress, isVoid } = state.status;
  const { verdict } = progress[state.question.name];
  byId("certificate").className = verdict?.promise ? "holds" : "";
  if (verdict?.promise) say("certificate", `\u2713 Certified: ${verdict.promise}`);
  else say("certificate", isVoid ? "\u2715 Certificate void" : verdict && "Not certified");
}

// A list that sets one value of the state, which is the number of the choice unless `values` are given.
function addChoice(id, name, titles, values = titles.map((_, number) => number)) {
  const list = byId(id);
  const show = () => (list.selectedIndex = values.indexOf(state[name]));
  list.append(...titles.map((title) => new Option(title)));
  list.hidden = titles.length < 2;
  list.addEventListener("change", () => (keepTyped() ? update({ [name]: values[list.selectedIndex] }) : show()));
  watch([name], show);
  show();
}

function blink() {
  const views = run.map?.views.length ?? state.current?.card.pictures?.length;
  if (views) update({ view: (state.view + 1) % views });
}

function onEscape(event) {
  if (event.key !== "Escape" || event.target.closest("dialog")) return;
  if (state.selection.length) update({ selection: [] });
  else if (state.lookalikesOf) update({ lookalikesOf: null });
  else document.activeElement.blur();
}

function addDialogs() {
  byId("open-keys").addEventListener("click", () => byId("keys-dialog").showModal());
  for (const button of document.querySelectorAll(".open-void")) {
    button.hidden = !run.canBeTaught;
    button.addEventListener("click", () => byId("void-dialog").showModal());
  }
  for (const button of document.querySelectorAll("[data-closes]")) {
    button.addEventListener("click", () => button.closest("dialog").close());
  }
}

addChoice(
  "questions",
  "question",
  run.questions.map(({ name }) => name),
  run.questions,
);
addChoice("sheets", "sheet", run.map?.sheets ?? []);
addChoice("views", "view", run.map?.views ?? []);
addDialogs();
onStep("stop", "Certifying\u2026");
onStep("resume", "Resuming\u2026");
onStep("teach-again", "Voiding\u2026");
onCommand("b", blink, "blink");
onCommand("m", () => (run.map && !state.lookalikesOf ? byId("map").focus({ focusVisible: true }) : focusTheGrid()));
document.addEventListener("keydown", onEscape, { capture: true });
watch(["status", "isExhausted"], showStep);

for (const part of document.querySelectorAll("[data-for-the-map]")) part.hidden = !run.map;
startLegend();
startGrid();
if (run.map) startMap();
sendLeftovers().then(refresh);
