// One chip: the pictures that the model saw, the ground around them, and where that is.
import { byId, element, inFigures, say } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";

// The last figure blinks between a chip's pictures, and `view` is the number of the one that it shows now.
export function showCard(card, view = 0) {
  const figures = card.pictures.map(({ url, name, metres }) => figureOf(url, name || "as the model saw it", metres));
  const canBlink = card.pictures.length > 1;
  const shown = Math.max(0, Math.min(view, card.pictures.length - 1));
  if (card.around) figures.push(surroundingsOf(card, shown));
  else if (canBlink) figures.push(figureOf(card.pictures[shown].url, `blink: ${nameOfView(card, shown)}`));
  byId("pictures").replaceChildren(...figures);
  byId("blink").hidden = !canBlink;
  say("chip", card.id);
  say("place", card.place);
  say("gaps", card.gaps);
  say("state", card.state);
  byId("state").title = card.state;
}

// For when there is no one chip to show.
export function showInPlaceOfCard(...children) {
  byId("pictures").replaceChildren(...children);
  byId("blink").hidden = true;
  for (const id of ["chip", "place", "gaps", "state"]) say(id, "");
}

export const noteInPlaceOfCard = (text) => showInPlaceOfCard(element("p", { className: "instead" }, text));

const nameOfView = (card, view) => card.pictures[view]?.name || `picture ${view + 1}`;

function surroundingsOf(card, view) {
  const { urls, outline, metres } = card.around;
  const caption = urls.length > 1 ? `around it: ${nameOfView(card, view)}` : "around it";
  const figure = figureOf(urls[view], caption, metres);
  figure.className = "around";
  const drawing = document.createElementNS(SVG, "svg");
  drawing.setAttribute("viewBox", "0 0 100 100");
  // Light on dark, so that it shows on any ground.
  for (const name of ["casing", "line"]) {
    const path = drawing.appendChild(document.createElementNS(SVG, "path"));
    path.setAttribute("d", outline);
    path.setAttribute("class", name);
  }
  figure.firstChild.append(drawing);
  return figure;
}

function figureOf(src, caption, metresAcross) {
  const frame = element("div", { className: "frame no-data" }, element("img", { src, alt: caption, decoding: "sync" }));
  if (metresAcross) frame.append(scaleBar(metresAcross));
  return element("figure", {}, frame, element("figcaption", {}, caption));
}

function scaleBar(metresAcross) {
  const longest = 0.45 * metresAcross;
  const power = 10 ** Math.floor(Math.log10(longest));
  const metres = power * [5, 2, 1].find((step) => step * power <= longest);
  const text = metres >= 1000 ? `${inFigures(metres / 1000)} km` : `${inFigures(metres)} m`;
  const bar = element("span", { className: "scale" }, text);
  bar.style.width = `${(100 * metres) / metresAcross}%`;
  return bar;
}
