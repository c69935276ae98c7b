// Dragging a box with the pointer, on the map or in a grid.
import { element } from "../labelling/dom.js";

const LEAST_DRAG = 6; // pixels. Less is a click.

// `onBox` gets the box in the window's own coordinates.
export function onBoxDrag(container, mayStart, onBox) {
  container.addEventListener("pointerdown", (start) => {
    if (start.button !== 0 || !mayStart(start)) return;
    const band = element("div", { className: "band" });
    const listening = new AbortController();
    const listen = (type, action) => window.addEventListener(type, action, { signal: listening.signal });
    const end = () => {
      listening.abort();
      band.remove();
    };
    let box = null;

    listen("pointermove", (now) => {
      const [left, right] = [start.clientX, now.clientX].sort((one, other) => one - other);
      const [top, bottom] = [start.clientY, now.clientY].sort((one, other) => one - other);
      if (!box && Math.max(right - left, bottom - top) < LEAST_DRAG) return;
      box = { left, top, right, bottom };
      Object.assign(band.style, {
        left: `${left}px`,
        top: `${top}px`,
        width: `${right - left}px`,
        height: `${bottom - top}px`,
      });
      document.body.append(band);
    });
    listen("pointercancel", end);
    listen("pointerup", () => {
      end();
      if (!box) return;
      swallowTheClick();
      onBox(box);
    });
  });
}

// The browser ends a drag with one.
function swallowTheClick() {
  const swallow = (event) => event.stopPropagation();
  window.addEventListener("click", swallow, { capture: true });
  setTimeout(() => window.removeEventListener("click", swallow, { capture: true }));
}
