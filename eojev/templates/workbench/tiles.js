// The map's tiled layers. Each repaints a tile in place, so that nothing flickers when the head or the view changes.
import { Lane, addressOf } from "./api.js";
import { pixelTables } from "./colours.js";
import { run, state } from "./state.js";

const STRIPE = 2; // pixels
const STRIPES_APART = 8;

const RepaintedLayer = L.GridLayer.extend({
  options: { minZoom: -30, maxZoom: 12, updateWhenIdle: false, updateWhenZooming: false },

  initialize(options) {
    L.setOptions(this, options);
    this.places = new Map(); // of the canvases that are on the map
    this.on("tileunload", ({ tile }) => this.places.delete(tile));
  },

  createTile({ x: column, y: row, z: zoom }, done) {
    const canvas = Object.assign(document.createElement("canvas"), { width: run.map.tile, height: run.map.tile });
    this.places.set(canvas, { zoom, column, row });
    this.load(canvas).finally(() => done(null, canvas));
    return canvas;
  },

  reload() {
    return Promise.all([...this.places.keys()].map((canvas) => this.load(canvas)));
  },

  async load(canvas) {
    const request = (canvas.request = {});
    const address = this.addressOf({ ...this.places.get(canvas), sheet: state.sheet });
    const isWanted = () => this.places.has(canvas) && canvas.request === request;
    const content = address ? await this.lane.fetch(address, isWanted) : new ArrayBuffer(0);
    const decoded = content && (await this.decode(content));
    if (decoded && isWanted()) this.paint(canvas, decoded);
  },
});

export const ImageryLayer = RepaintedLayer.extend({
  lane: new Lane(2),
  addressOf: (place) => addressOf("imagery", { ...place, view: state.view }),
  decode: (content) => createImageBitmap(new Blob([content])),

  paint(canvas, picture) {
    canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
    canvas.getContext("2d").drawImage(picture, 0, 0);
  },
});

// The server sends codes, so other colours need no request.
export const AnswersLayer = RepaintedLayer.extend({
  lane: new Lane(2),
  decode: (content) => new Uint16Array(content),

  addressOf(place) {
    const isShown = state.layer && state.hasLayers;
    return isShown && addressOf("layer", { ...place, layer: state.layer, question: state.question.name });
  },

  recolour() {
    for (const canvas of this.places.keys()) if (canvas.codes) this.paint(canvas, canvas.codes);
  },

  paint(canvas, codes) {
    canvas.codes = codes;
    const tables = pixelTables();
    const image = new ImageData(canvas.width, canvas.height);
    const pixels = new Uint32Array(image.data.buffer);
    for (let at = 0; at < codes.length; at++) {
      const diagonal = (at % canvas.width) + Math.floor(at / canvas.width);
      pixels[at] = tables[diagonal % STRIPES_APART < STRIPE ? 1 : 0][codes[at]];
    }
    canvas.getContext("2d").putImageData(image, 0, 0);
  },
});
