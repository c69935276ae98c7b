// Sends labels in the order given. The browser keeps each until the server has it on disk.
import { counted, say } from "../labelling/dom.js";
import { Refusal, post } from "./api.js";
import { run, state } from "./state.js";
import { refresh } from "./status.js";
import { complain } from "./trouble.js";

const PREFIX = `eojev-outbox ${run.id} `;
const PAUSE_BEFORE_A_RETRY = 1000; // ms

let unsent = 0;
let refused = 0;
let lastInLine = Promise.resolve();

export const isAllSent = () => unsent === 0;
export const allSent = () => lastInLine;

// Resolves once the label is saved or refused.
export function sendLabel(fields) {
  const label = { ...fields, request: crypto.randomUUID(), step: state.step, time: Date.now() };
  withStorage(() => localStorage.setItem(PREFIX + label.request, JSON.stringify(label)));
  return send(label);
}

// After the labels before it. It is never kept for later, when it might take back another label than was meant.
export function sendUndo() {
  const undo = { request: crypto.randomUUID(), step: state.step };
  return inTurn(() => post("undo", undo)).finally(refresh);
}

// Those of a tab that was closed, or whose server was stopped. The server ignores one that it has already.
export function sendLeftovers() {
  withStorage(() => {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
    const labels = keys.map((key) => JSON.parse(localStorage.getItem(key)));
    labels.sort((one, other) => one.time - other.time).forEach(send);
  });
  return lastInLine;
}

async function send(label) {
  showUnsent(+1);
  await inTurn(() => deliver(label));
  withStorage(() => localStorage.removeItem(PREFIX + label.request));
  showUnsent(-1);
  refresh();
}

async function deliver(label) {
  for (;;) {
    try {
      await post("label", label);
      return;
    } catch (error) {
      if (state.isOnline) complain(`A label was not saved: ${error.message}`);
      if (error instanceof Refusal) {
        refused++;
        return;
      }
      say("saved", `${counted(unsent, "label")} not saved yet`);
      await new Promise((resume) => setTimeout(resume, PAUSE_BEFORE_A_RETRY));
    }
  }
}

function inTurn(action) {
  const done = lastInLine.then(action);
  lastInLine = done.catch(() => {});
  return done;
}

function showUnsent(change) {
  unsent += change;
  const outcome = refused ? `${counted(refused, "label")} refused, all others saved` : "All labels saved";
  say("saved", unsent ? "Saving\u2026" : outcome);
}

// A browser may forbid storage, as in a notebook's frame. The labels are sent all the same.
export function withStorage(action) {
  try {
    return action();
  } catch {
    return null;
  }
}
