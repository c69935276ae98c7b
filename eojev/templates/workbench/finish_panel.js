// What was accepted, and how much is left for a person.
import { byId, counted, element, inFigures, percent, say } from "../labelling/dom.js";
import { state } from "./state.js";

export function showFinish() {
  const { verdict, accepted, notAccepted, settled } = state.status.progress[state.question.name];
  say("verdict", verdict?.text ?? "Laying the policy over the answers\u2026");
  byId("other-head").hidden = !verdict?.runHadAnotherHead;
  byId("resume").hidden = !state.status.audits;
  byId("tally").hidden = accepted === undefined;
  if (accepted === undefined) return;
  byId("accepted").replaceChildren(percent(accepted / (accepted + notAccepted)), element("small", {}, " accepted"));
  say("settled", `${inFigures(notAccepted - settled)} of ${counted(notAccepted, "chip")} left for an analyst`);
  Object.assign(byId("settled-bar"), { max: notAccepted || 1, value: notAccepted ? settled : 1 });
}
