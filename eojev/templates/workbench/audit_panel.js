// The meter of a running audit.
import { byId, counted, element, exactPercent, percent, say } from "../labelling/dom.js";
import { post } from "./api.js";
import { questionNamed, run, state } from "./state.js";
import { refresh } from "./status.js";

let shown = "";

export function showAudit() {
  const { target, progress, audits, isResumed } = state.status;
  const aim = `at most ${exactPercent(target.max_error)} wrong, with ${exactPercent(target.confidence)} confidence`;
  const notes = [
    `Audit ${audits}, for ${aim}.`,
    "The meter leaves out your last three labels, which you can still undo.",
  ];
  if (isResumed) notes.push("You have seen the map, so judge each chip by its pictures alone.");
  say("aim", notes.join(" "));
  const meters = Object.entries(progress).filter(([, { meter }]) => meter);
  if (shown !== JSON.stringify(meters))
    byId("meters").replaceChildren(...meters.map(([name, { meter }]) => meterOf(name, meter)));
  shown = JSON.stringify(meters);
  byId("stop").classList.toggle(
    "primary",
    state.isExhausted || meters.every(([, { meter }]) => meter.state === "stop"),
  );
}

function meterOf(name, { labels, coverage, state: stage, advice, offer }) {
  const figure = questionNamed(name).number
    ? ""
    : element("p", { className: "figure" }, percent(coverage), element("small", {}, " can be accepted"));
  return element(
    "div",
    { className: `meter ${stage === "stop" ? "stop" : ""}` },
    run.questions.length > 1 ? element("h2", {}, name) : "",
    figure,
    figure && element("progress", { max: 1, value: coverage, ariaLabel: `Accepted of ${name}` }),
    element("p", { className: "faint" }, `${counted(labels, "label")} counted`),
    element("p", { className: "advice" }, advice),
    offer ? offerOf(offer) : "",
  );
}

function offerOf({ max_error, coverage }) {
  const button = element("button", {}, `Allow ${exactPercent(max_error)}, to accept ${percent(coverage)}`);
  button.addEventListener("click", () => post("aim", { ...state.status.target, max_error }).finally(refresh));
  return button;
}
