// Keeps up with the server, and so with the head, the meter and any other tab.
import { get } from "./api.js";
import { latestOnly, state, update, watch } from "./state.js";

// It asks again and again, since a connection that is held open for each tab would use up the browser's six.
const PAUSE_WHILE_BUSY = 60; // ms
const PAUSE_WHILE_IDLE = 1000;

let timer;
let lastText = "";

const fetchStatus = latestOnly(
  () => get("status", { question: state.question.name }),
  (status) => {
    const text = JSON.stringify(status);
    if (text === lastText || status.question !== state.question.name) return;
    lastText = text;
    const { step, labelsVersion, answersVersion } = status;
    update({ status, step, labelsVersion, answersVersion, hasLayers: Boolean(status.layers) });
  },
);

export async function refresh() {
  try {
    await fetchStatus();
  } finally {
    const isWaiting = state.isOnline && state.status?.isBusy;
    clearTimeout(timer);
    timer = setTimeout(refresh, isWaiting ? PAUSE_WHILE_BUSY : PAUSE_WHILE_IDLE);
  }
}

watch(["question"], refresh);
