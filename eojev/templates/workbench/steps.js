// Going from one step of the work to another.
import { byId } from "../labelling/dom.js";
import { post } from "./api.js";
import { keepTyped } from "./labeller.js";
import { allSent } from "./outbox.js";
import { holding } from "./queue.js";
import { refresh } from "./status.js";

// The button's id is also the address. A step can take a while on a large run, since the head must catch up.
export function onStep(id, textWhileBusy, bodyOf = () => ({})) {
  const button = byId(id);
  const text = button.textContent;
  (button.form ?? button).addEventListener(button.form ? "submit" : "click", async (event) => {
    event.preventDefault();
    if (!keepTyped()) return button.closest("dialog")?.close();
    Object.assign(button, { disabled: true, textContent: textWhileBusy });
    try {
      await holding(async () => {
        await allSent();
        await post(id, bodyOf());
        await refresh();
      });
    } finally {
      Object.assign(button, { disabled: false, textContent: text });
      button.closest("dialog")?.close();
      document.activeElement.blur(); // so that Enter or Space does not take another step
    }
  });
}
