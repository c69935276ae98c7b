// Where a person gives a label: the question, its options or a box for a number, and their keys.
import { byId, element, onSingleClick, percent, say } from "./dom.js";
import { describeAnswer, fitsSearch, numberForText, optionForKey, optionForText, shortcutsOf } from "./questions.js";

const MOST_OPTIONS_IN_ONE_COLUMN = 6;

export class AnswerPad {
  #actions;
  #cantTell;
  #ask = null;
  #listed = null; // the question that the buttons are for

  // The actions are record(label), which stays on the chip, and moveOn(), back(), skip() and undo().
  constructor(actions, cantTell) {
    this.#actions = actions;
    this.#cantTell = cantTell;
    onSingleClick(byId("unclear"), () => this.#give(cantTell));
    onSingleClick(byId("undo"), () => this.#undo());
    byId("back").addEventListener("click", () => this.#leave(actions.back));
    byId("next").addEventListener("click", () => this.#leave(actions.skip));
    byId("typed").addEventListener("submit", (event) => this.#submit(event));
    byId("entry").addEventListener("input", () => this.#typed());
    document.addEventListener("keydown", (event) => this.#onKey(event));
    window.addEventListener("pagehide", () => this.keepTyped());
  }

  // `subject` tells one thing to label from the next. With null there is nothing, and keys give no label.
  show({ subject, question, label = null, answer = null, colours = [] }) {
    const isNew = subject !== this.#ask?.subject || question !== this.#ask?.question;
    const wasTyping = !isNew && this.#hasNewText();
    this.#ask = { subject, question, label };
    if (question !== this.#listed) this.#list(question);
    byId("pad").disabled = subject === null;
    question.options.forEach((option, index) => this.#mark(index, option.key === label, answer, colours[index]));
    byId("unclear").setAttribute("aria-pressed", label === this.#cantTell);
    say("model", answer && `Model: ${describeAnswer(question, answer)}`);
    if (!wasTyping) this.#resetEntry(isNew);
    if (isNew) byId("options").querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
  }

  // Records a number that was typed without Enter. False if the box holds something that is no such number.
  keepTyped() {
    if (!this.#ask?.question.number || !this.#hasNewText()) return true;
    const label = this.#typedNumber();
    if (label === null) return false;
    byId("entry").value = this.#ask.label = label;
    this.#actions.record(label);
    return true;
  }

  #list(question) {
    this.#listed = question;
    const shortcuts = shortcutsOf(question);
    byId("question").textContent = question.instructions;
    byId("typed").hidden = shortcuts.length > 0;
    byId("entry").type = question.number ? "text" : "search";
    byId("entry").placeholder = question.number ? "a number" : "type to find an option";
    byId("unit").textContent = question.number?.unit ?? "";
    byId("undo").lastChild.textContent = shortcuts.length ? "Backspace" : "Ctrl+Z";
    const buttons = question.options.map((option, index) => this.#buttonFor(option, shortcuts[index]));
    byId("options").replaceChildren(...buttons);
    byId("options").hidden = Boolean(question.number);
    byId("options").classList.toggle("many", buttons.length > MOST_OPTIONS_IN_ONE_COLUMN);
  }

  #buttonFor({ key, name, note }, shortcut = "") {
    const button = element(
      "button",
      { type: "button", value: key, title: note ?? "" },
      element("kbd", {}, shortcut),
      element("span", { className: "swatch" }),
      element("span", { className: "name" }, name, element("span", { className: "faint" }, note ? ` ${note}` : "")),
      element("span", { className: "share faint" }),
    );
    onSingleClick(button, () => this.#give(key));
    return button;
  }

  // The buttons stay from chip to chip, and with them the focus and the place in a long list.
  #mark(index, isLabel, answer, colour) {
    const button = byId("options").children[index];
    const share = answer?.probabilities[index] ?? 0;
    button.setAttribute("aria-pressed", isLabel);
    button.style.setProperty("--share", percent(share));
    button.querySelector(".share").textContent = share >= 0.005 ? percent(share) : "";
    button.querySelector(".swatch").style.background = colour ?? "";
    button.querySelector(".swatch").hidden = !colour;
  }

  #resetEntry(isNew) {
    byId("entry").value = this.#textOfLabel();
    this.#typed();
    const hasTheFocus = document.activeElement === document.body || byId("labeller").contains(document.activeElement);
    if (isNew && hasTheFocus && !byId("typed").hidden) {
      byId("entry").focus();
      byId("entry").select();
    }
  }

  #textOfLabel() {
    const { question, label } = this.#ask;
    return question.number && label !== this.#cantTell ? (label ?? "") : "";
  }

  #hasNewText() {
    const text = byId("entry").value.trim();
    return this.#ask.subject !== null && text !== "" && text !== this.#textOfLabel();
  }

  #typed() {
    byId("entry").setCustomValidity("");
    this.#listed.options.forEach((option, index) => {
      byId("options").children[index].hidden = !fitsSearch(option, byId("entry").value);
    });
  }

  #typedNumber() {
    const { question } = this.#ask;
    const label = numberForText(question, byId("entry").value.trim());
    if (label === null) {
      byId("entry").setCustomValidity(`Type a plain number${question.number.limitsInWords}, such as 25 or 1.25.`);
      byId("entry").reportValidity();
    }
    return label;
  }

  #submit(event) {
    event.preventDefault();
    const { question } = this.#ask;
    const label = question.number ? this.#typedNumber() : optionForText(question, byId("entry").value)?.key;
    if (label) this.#give(label);
  }

  #give(label) {
    if (this.#ask.subject === null) return;
    byId("entry").value = "";
    this.#actions.record(label);
    this.#actions.moveOn();
  }

  #leave(action) {
    if (this.keepTyped()) action();
  }

  #undo() {
    if (this.#hasNewText()) this.#resetEntry(true);
    else this.#actions.undo();
  }

  #onKey(event) {
    if (!this.#ask || event.defaultPrevented || event.target.closest("dialog")) return;
    const action = this.#actionFor(event);
    // A key that is held down must not label, or undo, a row of chips. Enter would press a button again and again.
    if (action || (event.repeat && event.key === "Enter")) event.preventDefault();
    if (action && (!event.repeat || event.key.startsWith("Arrow"))) action();
  }

  #actionFor(event) {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const isInTheBox = event.target === byId("entry");
    if (event.ctrlKey || event.metaKey) return key === "z" && !event.shiftKey ? () => this.#undo() : null;
    if (event.altKey) return null;
    if (key === "?") return () => this.#give(this.#cantTell);
    if (key === "Backspace") return byId("typed").hidden ? () => this.#undo() : null;
    if (key === "ArrowLeft" || key === "ArrowRight") {
      const areTaken =
        (isInTheBox && this.#hasNewText()) || event.target.closest("[data-takes-arrows], [type=radio], select");
      return areTaken ? null : () => this.#leave(key === "ArrowLeft" ? this.#actions.back : this.#actions.skip);
    }
    if (event.shiftKey && /[a-z]/i.test(key)) return null;
    // Typing starts in the box, wherever the focus was.
    if (!byId("typed").hidden && !isInTheBox && /^[\p{L}\d.,-]$/u.test(key)) byId("entry").focus();
    const option = optionForKey(this.#ask.question, key);
    return option ? () => this.#give(option.key) : null;
  }
}
