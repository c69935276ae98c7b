// What the page knows. Each part watches the few values that it shows.
import { byId } from "../labelling/dom.js";

export const run = JSON.parse(byId("run").textContent);
export const questionNamed = (name) => run.questions.find((question) => question.name === name);

export const state = {
  // From the server
  status: null,
  step: null,
  labelsVersion: null,
  answersVersion: null,
  hasLayers: false, // Whether the question has answers to show.
  isOnline: true,
  // Chosen here
  question: run.questions[0],
  layer: "answers",
  isolated: null, // the code of the only class that is shown
  hasSafeColours: false,
  sheet: 0,
  view: run.map?.view ?? 0,
  // What the next key labels: the selected chips if there are any, and else the current one
  selection: [],
  current: null, // { ask, card }
  pendingChoices: 0, // clicks and boxes whose chips the server has not named yet
  isExhausted: false, // Nothing is left to propose.
  lookalikesOf: null,
};

const watchers = [];

export function watch(names, action) {
  watchers.push({ names, action });
}

export function update(changes) {
  const changed = Object.keys(changes).filter((name) => state[name] !== changes[name]);
  Object.assign(state, changes);
  for (const { names, action } of watchers) {
    if (names.some((name) => changed.includes(name))) action();
  }
}

// Wraps a request so that a slow reply never replaces a later one's.
export function latestOnly(fetchIt, useIt) {
  let asked = 0;
  let used = 0;
  return async (...given) => {
    const number = ++asked;
    const reply = await fetchIt(...given);
    if (number < used) return;
    used = number;
    useIt(reply, ...given);
  };
}
