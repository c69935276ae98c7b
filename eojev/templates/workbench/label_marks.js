// A disc on each labelled chip. It bears its option's key, so that colour is not all that tells them apart.
import { shortcutsOf } from "../labelling/questions.js";
import { get } from "./api.js";
import { coloursOf, cssColour, inkOn } from "./colours.js";
import { boxOf, latLngOf } from "./plane.js";
import { latestOnly, run, state, watch } from "./state.js";

const MOST_WITH_TEXT = 400;
const PLAIN = [255, 255, 255];

const Mark = L.CircleMarker.extend({
  _updatePath() {
    L.CircleMarker.prototype._updatePath.call(this);
    const { _ctx: context, _drawing: isDrawing } = this._renderer;
    if (!isDrawing || !this.options.text) return;
    Object.assign(context, { fillStyle: this.options.ink, font: "600 10px system-ui", textAlign: "center" });
    context.fillText(this.options.text, this._point.x, this._point.y + 3.5, 11);
  },
});

export function markLabels(map, pane) {
  const renderer = L.canvas({ pane });
  const marks = L.layerGroup().addTo(map);

  function markOf(question, [x, y, label], hasText) {
    const option = question.number ? -1 : question.options.findIndex(({ key }) => key === label);
    const colour = coloursOf(question)[option] ?? PLAIN;
    const text = label === run.cantTell ? "?" : (shortcutsOf(question)[option] ?? "");
    const look = { radius: hasText ? 7 : 3, color: "white", weight: 1.5, fillColor: cssColour(colour), fillOpacity: 1 };
    if (colour === PLAIN) look.color = "black";
    return new Mark(latLngOf(x, y), {
      ...look,
      renderer,
      interactive: false,
      text: hasText && text,
      ink: inkOn(colour),
    });
  }

  const redraw = latestOnly(
    async () => {
      const { question, sheet } = state;
      return {
        question,
        labels: await get("labels", { question: question.name, sheet, ...boxOf(map.getBounds().pad(0.3)) }),
      };
    },
    ({ question, labels }) => {
      marks.clearLayers();
      for (const label of labels) marks.addLayer(markOf(question, label, labels.length <= MOST_WITH_TEXT));
    },
  );
  map.on("moveend", () => redraw());
  watch(["labelsVersion", "question", "sheet", "hasSafeColours"], redraw);
}
