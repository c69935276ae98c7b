// Which chip is the current one. The next few are fetched ahead, so that a key press waits for nothing.
import { get, post } from "./api.js";
import { isAllSent } from "./outbox.js";
import { latestOnly, questionNamed, state, update, watch } from "./state.js";

const KEPT_THROUGH_A_REFIT = 2; // They stand in until the pictures of the new head's choices have come.
const CARDS_KEPT = 60;

const keyOf = ({ chip, question }) => `${chip} ${question}`;
const isSameAs = (ask) => (other) => keyOf(other) === keyOf(ask);
const cards = new Map(); // by chip: { card, loaded }
const labelledHere = new Map(); // The server may not know of them yet. Each has the time when it was given.
const skipped = new Set();
let upcoming = [];
let setAsides = []; // They come before the upcoming ones.
let behind = [];
let wanted = null; // the ask that is current, or will be once its card has come
let isHeld = false;

export const canGoBack = () => behind.length > 0 && state.step !== "audit";
export const skippedCount = () => skipped.size;

export function noteLabelled(chips, question) {
  for (const chip of chips) labelledHere.set(keyOf({ chip, question }), performance.now());
  dropFromTheQueue((ask) => labelledHere.has(keyOf(ask)));
}

export function moveOn() {
  if (wanted) behind.push(wanted);
  showNext();
}

export function skip() {
  if (state.step === "audit") return;
  if (wanted) skipped.add(wanted.chip);
  else skipped.clear();
  moveOn();
  replenish();
}

export function back() {
  if (!canGoBack()) return;
  skipped.delete(behind.at(-1).chip);
  setAside();
  show(behind.pop());
  refreshCurrent();
}

export async function pick(chip, question = state.question.name) {
  const ask = await get("ask", { chip, question });
  setAside();
  update({ selection: [] });
  // A chip that was proposed keeps its draw.
  const draw = [...behind, ...setAsides, ...upcoming].findLast(isSameAs(ask))?.draw ?? ask.draw;
  show({ ...ask, draw });
}

// No chip is current until `change` has ended, so that no key labels one that is about to go.
export async function holding(change) {
  isHeld = true;
  setAside();
  show(null);
  try {
    await change();
  } finally {
    isHeld = false;
    replenish();
  }
}

const replenish = latestOnly(
  async () => {
    const settledAt = isAllSent() ? performance.now() : 0;
    const question = state.question.name;
    return { question, settledAt, ...(await post("upcoming", { question, skipped: [...skipped] })) };
  },
  ({ question, settledAt, step, asks, isAll }) => {
    if (isHeld || step !== state.step || (step !== "audit" && question !== state.question.name)) return;
    for (const [key, time] of labelledHere) if (time < settledAt) labelledHere.delete(key);
    const fresh = asks.filter((ask) => !labelledHere.has(keyOf(ask)));
    update({ isExhausted: isAll && !fresh.length });
    if (step === "audit") follow(fresh);
    else blendIn(fresh);
    upcoming.forEach((ask) => cardOf(ask.chip));
  },
);

// An audit goes by the server's order alone, also where another tab has labelled the current chip.
function follow([first = null, ...rest]) {
  upcoming = rest;
  if (!first || !wanted || keyOf(first) !== keyOf(wanted)) show(first);
}

function blendIn(fresh) {
  const kept = state.isExhausted ? [] : upcoming.slice(0, KEPT_THROUGH_A_REFIT);
  const taken = new Set([wanted, ...setAsides].filter(Boolean).map(keyOf));
  const standIns = kept.filter((ask) => !fresh.some(isSameAs(ask)));
  upcoming = [...fresh, ...standIns].filter((ask) => !taken.has(keyOf(ask)) && !skipped.has(ask.chip));
  if (!wanted) showNext();
}

function showNext() {
  const ready = state.step === "audit" ? null : upcoming.find((ask) => cards.get(ask.chip)?.card);
  show(setAsides.at(-1) ?? ready ?? upcoming[0] ?? null);
}

function setAside() {
  if (wanted?.label === null && ["diverse", "uncertain"].includes(wanted.draw)) setAsides.push(wanted);
  wanted = null;
}

function dropFromTheQueue(isDropped) {
  upcoming = upcoming.filter((ask) => !isDropped(ask));
  setAsides = setAsides.filter((ask) => !isDropped(ask));
}

async function show(ask) {
  wanted = ask;
  const entry = ask && cardOf(ask.chip);
  if (!entry?.card) update({ current: null });
  if (!ask) return;
  dropFromTheQueue(isSameAs(ask));
  if (!entry.card) await entry.loaded;
  if (wanted === ask) update({ current: { ask, card: entry.card }, question: questionNamed(ask.question) });
}

function cardOf(chip) {
  if (!cards.has(chip) || cards.get(chip).card?.error) {
    const entry = {};
    const failed = (error) => ({ error: error.message, reworded: [] });
    entry.loaded = get("card", { chip })
      .catch(failed)
      .then((card) => (entry.card = card));
    cards.set(chip, entry);
    if (cards.size > CARDS_KEPT) cards.delete(cards.keys().next().value);
  }
  return cards.get(chip);
}

// Its answer changes with the head, and its label with another tab.
async function refreshCurrent() {
  const ask = wanted;
  if (!ask || state.step === "audit" || !isAllSent()) return;
  const { label, answer, reason, isAudited } = await get("ask", { chip: ask.chip, question: ask.question });
  Object.assign(ask, { answer, reason, isAudited }, isAllSent() && { label });
  if (state.current?.ask === ask) update({ current: { ...state.current } });
}

function startAfresh() {
  upcoming = [];
  setAsides = [];
  behind = [];
  skipped.clear();
  wanted = null;
  update({ current: null, selection: [], lookalikesOf: null, isExhausted: false });
  replenish();
}

watch(["step"], startAfresh);
watch(["question"], () => wanted?.question !== state.question.name && startAfresh());
watch(["status"], replenish);
watch(["answersVersion", "labelsVersion"], refreshCurrent);
