// Users' text only ever goes in as text nodes and properties, so it cannot become markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// An element with no text is hidden. The same text is left alone, so that a screen reader does not repeat it.
export function say(id, text) {
  if (byId(id).textContent !== (text || "")) byId(id).textContent = text || "";
  byId(id).hidden = !text;
}

// The second click of a double click would act on whatever the first one brought up, unseen.
export function onSingleClick(target, action) {
  target.addEventListener("click", (event) => event.detail > 1 || action(event));
}

// Letters are options, so a command is Shift and a letter. It may have a button too.
export function onCommand(letter, action, buttonId) {
  if (buttonId) byId(buttonId).addEventListener("click", action);
  document.addEventListener("keydown", (event) => {
    const hasOnlyShift = event.shiftKey && !(event.ctrlKey || event.metaKey || event.altKey);
    if (!hasOnlyShift || event.key.toLowerCase() !== letter || event.target.closest("dialog, [type=search]")) return;
    event.preventDefault();
    action();
  });
}

export function download(href, fileName) {
  element("a", { href, download: fileName }).click();
}

export const inFigures = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${inFigures(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const inPercent = (share) => Number((100 * share).toPrecision(6));
export const exactPercent = (share) => `${inPercent(share)}%`;
export const rounded = (value) => Number(value.toPrecision(3));
