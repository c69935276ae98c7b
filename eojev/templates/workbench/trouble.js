// The one place where the page says that something is wrong.
import { say } from "../labelling/dom.js";
import { Refusal, Unavailable } from "./api.js";
import { state, watch } from "./state.js";

const SHOWN_FOR = 8000; // ms
const STOPPED = "The workbench has stopped. Start it again and open its new link. No label is lost.";

let complaint = "";
let timer;

export const asSentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}${text.endsWith(".") ? "" : "."}`;

export function complain(text) {
  complaint = asSentence(text);
  clearTimeout(timer);
  timer = setTimeout(() => {
    complaint = "";
    show();
  }, SHOWN_FOR);
  show();
}

function show() {
  const problem = state.status?.problem;
  say("trouble", state.isOnline ? complaint || (problem && asSentence(problem)) : STOPPED);
}

watch(["isOnline", "status"], show);
// So no caller needs to catch a failed request just to report it.
window.addEventListener("unhandledrejection", (event) => {
  if (!(event.reason instanceof Refusal || event.reason instanceof Unavailable)) return;
  event.preventDefault();
  if (state.isOnline) complain(event.reason.message);
});
