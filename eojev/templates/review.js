"use strict";
// Users' text only ever goes into textContent, so it cannot become markup.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const questions = new Map(data.questions);
const isAudit = data.draw === "random";
const KEYS = "1234567890abcdefghijklmnopqrstuvwxyz";

const steps = data.chips.flatMap((chip) =>
  chip.asks.map((ask) => ({
    chip,
    ask,
    question: ask.own ?? questions.get(ask.question),
    // One entry for each label, so that two tabs cannot overwrite each other's work.
    key: JSON.stringify(["eojev", data.key, chip.id, ask.question]),
    label: null,
  })),
);
const undoable = [];
let at = 0;
let warning = "";

function withStorage(action) {
  try {
    action(window.localStorage);
  } catch {
    warning = "This browser is not keeping your work. Save the labels before you close or reload the page.";
  }
}

function restore() {
  withStorage((storage) => steps.forEach((step) => (step.label = storage.getItem(step.key))));
}

function record(step, label) {
  step.label = label;
  withStorage((storage) => (label === null ? storage.removeItem(step.key) : storage.setItem(step.key, label)));
}

function nextOpen(from) {
  const later = steps.findIndex((step, index) => index >= from && step.label === null);
  return later >= 0 ? later : steps.findIndex((step) => step.label === null);
}

function give(label) {
  undoable.push({ at, before: steps[at].label });
  record(steps[at], label);
  const open = nextOpen(at);
  show(open >= 0 ? open : at);
}

function undo() {
  // After a reload there is no history, but there is still a last label.
  const latest = steps.findLastIndex((step) => step.label !== null);
  const change = undoable.pop() ?? (latest >= 0 ? { at: latest, before: null } : null);
  if (!change) return;
  record(steps[change.at], change.before);
  show(change.at);
}

// An audit that skips its hard chips is no longer random, so it goes on only past labelled ones.
const canAdvance = () => at < steps.length - 1 && !(isAudit && steps[at].label === null);
const back = () => show(Math.max(0, at - 1));
const advance = () => canAdvance() && show(at + 1);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shortcuts(question) {
  if (question.type === "noul") return "ny";
  return question.number || question.options.length > KEYS.length ? "" : KEYS;
}

const nameOf = (question, key) => question.options.find((option) => option[0] === key)?.[1] ?? key;
const rounded = (value) => Number(value.toPrecision(3));

function modelsAnswer({ ask, question }) {
  if (ask.answer === null) return "none yet";
  if (!question.number) return `${nameOf(question, ask.answer)} (${Math.round(100 * Math.max(...ask.probabilities))}%)`;
  return `${rounded(ask.value)} ${question.number.unit}, from ${rounded(ask.low)} to ${rounded(ask.high)} (${ask.calibration})`;
}

function showOptions() {
  const { ask, question, label } = steps[at];
  const revealed = ask.probabilities && !(isAudit && label === null);
  const filter = question.number ? "" : byId("entry").value.toLowerCase();
  const buttons = question.options.map(([key, name, note], index) => {
    const share = revealed ? `${Math.round(100 * ask.probabilities[index])}%` : "";
    const button = element(
      "button",
      { onclick: () => give(key), disabled: Boolean(question.number), value: key },
      element("kbd", { textContent: shortcuts(question)[index] ?? "" }),
      element("span", { className: "name" }, name, element("span", { className: "faint", textContent: note ? ` ${note}` : "" })),
      element("span", { className: "share faint", textContent: share }),
    );
    button.style.setProperty("--share", share || "0%");
    button.setAttribute("aria-pressed", key === label);
    button.hidden = question.number ? !revealed : !name.toLowerCase().includes(filter);
    return button;
  });
  byId("options").replaceChildren(...buttons);
}

function show(index) {
  at = index;
  const step = steps[at];
  const { chip, question, label } = step;
  const done = steps.filter((each) => each.label !== null).length;
  Object.assign(byId("progress"), { max: steps.length, value: done });
  byId("count").textContent = `${done} of ${steps.length} labelled`;
  byId("notice").textContent = warning || (done === steps.length ? "All are labelled. Save the labels to use them." : "");
  byId("notice").hidden = !byId("notice").textContent;
  byId("images").replaceChildren(
    ...chip.images.map(([src, name]) => element("figure", {}, element("img", { src, alt: name }), element("figcaption", {}, name))),
  );
  byId("chip").textContent = chip.id;
  byId("state").textContent = chip.state;
  byId("question").textContent = question.instructions || step.ask.question;
  byId("typed").hidden = Boolean(shortcuts(question));
  byId("entry").value = question.number && label !== data.cantTell ? (label ?? "") : "";
  byId("entry").placeholder = question.number ? "a number" : "type to find an option";
  byId("entry").setCustomValidity("");
  byId("unit").textContent = question.number?.unit ?? "";
  byId("unclear").setAttribute("aria-pressed", label === data.cantTell);
  byId("back").disabled = at === 0;
  byId("next").disabled = !canAdvance();
  const hidden = isAudit && label === null;
  byId("model").textContent = hidden ? "The model's answer is hidden until you label." : `Model: ${modelsAnswer(step)}`;
  const last = steps[undoable.at(-1)?.at];
  const shown = last && last !== step && last.label !== null && !(isAudit && last.chip === chip);
  byId("last").textContent = shown ? `Last: you said ${nameOf(last.question, last.label)}. Model: ${modelsAnswer(last)}` : "";
  showOptions();
  if (byId("typed").hidden) document.activeElement.blur();
  else byId("entry").select();
}

function submit(event) {
  event.preventDefault();
  const { question } = steps[at];
  const text = byId("entry").value.trim();
  if (question.number) {
    const isPlain = /^-?(\d+[.,]?\d*|[.,]\d+)$/.test(text) && !/^-?[1-9]\d{0,2},\d{3}$/.test(text);
    const value = Number(text.replace(",", "."));
    const [least, most] = question.number.limits;
    if (isPlain && value >= (least ?? -Infinity) && value <= (most ?? Infinity)) return give(String(value));
    byId("entry").setCustomValidity(`Type a plain number${question.number.limitsInWords}, such as 25 or 1.25.`);
    return byId("entry").reportValidity();
  }
  const found = question.options.filter((option) => option[1].toLowerCase().includes(text.toLowerCase()));
  const match = found.length === 1 ? found[0] : found.find((option) => option[1].toLowerCase() === text.toLowerCase());
  if (match) give(match[0]);
}

function labelFile() {
  // A chip's questions may have been drawn in different ways, and then it gets a line for each way.
  const lines = new Map();
  const keys = new Map(data.chipKeys);
  const add = (id, question, label, draw) => {
    const key = JSON.stringify([id, draw]);
    if (!lines.has(key)) lines.set(key, [id, ...data.columns.map(() => ""), draw ?? "", keys.get(id)]);
    lines.get(key)[1 + data.columns.indexOf(question)] = label;
  };
  // An audit is random only as far as it has no gaps. Earlier labels that it came across belong to it.
  const gap = steps.find((step) => step.label === null);
  const reached = gap ? data.chips.slice(0, data.chips.indexOf(gap.chip) + 1) : data.chips;
  const audited = new Set(isAudit ? reached.map((chip) => chip.id) : []);
  for (const { id, question, label, draw } of data.earlier) {
    add(id, question, label, audited.has(id) && questions.has(question) ? "random" : draw);
  }
  for (const { chip, ask, label } of steps) {
    if (label !== null) add(chip.id, ask.question, label, !isAudit || audited.has(chip.id) ? data.draw : null);
  }
  // The apostrophe keeps a spreadsheet from running a cell as a formula.
  const cell = (text) => `"${(/^([=+@\t\r]|-.*[^\d.,])/.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
  const rows = [["id", ...data.columns, "draw", "chip_key"], ...lines.values()];
  return `\ufeff${rows.map((row) => row.map(cell).join(",")).join("\r\n")}\r\n`;
}

function save() {
  const href = URL.createObjectURL(new Blob([labelFile()], { type: "text/csv" }));
  element("a", { href, download: data.fileName }).click();
}

function onKey(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const { question } = steps[at];
  const typing = event.target === byId("entry") && byId("entry").value !== "";
  const keys = shortcuts(question);
  const option = question.options[keys.indexOf(key)] ?? (keys ? question.options[KEYS.indexOf(key)] : undefined);
  let action;
  if (event.ctrlKey || event.metaKey) action = { s: save, z: undo }[key];
  else if (key === "?") action = () => give(data.cantTell);
  else if (!typing && !event.altKey) {
    action = { Backspace: undo, ArrowLeft: back, ArrowRight: advance }[key] ?? (option && (() => give(option[0])));
  }
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not label, or undo, a row of chips.
  if (!event.repeat || key.startsWith("Arrow")) action();
}

document.addEventListener("keydown", onKey);
window.addEventListener("storage", () => (restore(), show(at)));
byId("typed").onsubmit = submit;
byId("entry").oninput = () => (byId("entry").setCustomValidity(""), showOptions());
Object.entries({ save, undo, back, next: advance, unclear: () => give(data.cantTell) }).forEach(
  ([id, action]) => (byId(id).onclick = action),
);
restore();
show(Math.max(0, nextOpen(0)));
