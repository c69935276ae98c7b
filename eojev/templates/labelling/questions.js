// How a question's options are typed, and how its labels and answers are said.
import { percent, rounded } from "./dom.js";

const OPTION_KEYS = [..."1234567890abcdefghijklmnopqrstuvwxyz"];

// One for each option. A number, and a question with more options than there are keys, has none.
export function shortcutsOf(question) {
  if (question.type === "noul") return ["n", "y"];
  const hasNone = question.number || question.options.length > OPTION_KEYS.length;
  return hasNone ? [] : OPTION_KEYS.slice(0, question.options.length);
}

export function optionForKey(question, key) {
  const shortcuts = shortcutsOf(question);
  if (!shortcuts.length) return undefined;
  return question.options[shortcuts.indexOf(key)] ?? question.options[OPTION_KEYS.indexOf(key)];
}

export const fitsSearch = (option, text) => option.name.toLowerCase().includes(text.trim().toLowerCase());

export function optionForText(question, text) {
  const found = question.options.filter((option) => fitsSearch(option, text));
  return found.length === 1 ? found[0] : found.find((option) => option.name.length === text.trim().length);
}

// Null unless it is clearly one possible value. 1,250 is not, since the comma could mean either.
export function numberForText(question, text) {
  const isPlain = /^-?(\d+[.,]?\d*|[.,]\d+)$/.test(text) && !/^-?[1-9]\d{0,2},\d{3}$/.test(text);
  const value = Number(text.replace(",", "."));
  const [least, most] = question.number.limits;
  return isPlain && value >= (least ?? -Infinity) && value <= (most ?? Infinity) ? String(value) : null;
}

export function nameOfLabel(question, label) {
  if (question.number) return Number.isNaN(Number(label)) ? label : `${label} ${question.number.unit}`.trim();
  return question.options.find((option) => option.key === label)?.name ?? label;
}

export function describeAnswer(question, answer) {
  if (!question.number) return `${nameOfLabel(question, answer.key)} (${percent(Math.max(...answer.probabilities))})`;
  const interval = `from ${rounded(answer.low)} to ${rounded(answer.high)}`;
  return `${rounded(answer.value)} ${question.number.unit}, ${interval} (${answer.calibration})`;
}
