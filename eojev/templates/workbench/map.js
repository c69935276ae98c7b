// The map: imagery, one layer of answers, the labels, and where the current chip is.
import { byId, onCommand } from "../labelling/dom.js";
import { markLabels } from "./label_marks.js";
import { addPicking } from "./map_picking.js";
import { boundsOf } from "./plane.js";
import { addReadout } from "./readout.js";
import { run, state, update, watch } from "./state.js";
import { AnswersLayer, ImageryLayer } from "./tiles.js";

const CHIPS_AROUND = 3; // on each side, when the map zooms to one
const ROUGH_PIXELS = 700; // across the whole of the imagery that shows until the sharp tiles have come
const SMALLEST_OUTLINE = 14; // screen pixels. A smaller chip gets a ring.

export function startMap() {
  // Leaflet takes the key 6 for a minus, and here it is an option.
  L.Map.Keyboard.prototype.keyCodes.zoomOut = [109, 173, 189];
  const options = {
    crs: L.CRS.Simple,
    zoomSnap: 0.25,
    attributionControl: false,
    boxZoom: false,
    fadeAnimation: false,
  };
  const map = L.map("map", { ...options, minZoom: -30, maxZoom: 6 });
  const showAll = () => map.fitBounds(boundsOf(run.map.extent), { padding: [8, 8], animate: false });
  showAll();
  map.setMinZoom(Math.min(map.getZoom() - 1, 0));
  // A notebook may load its output while that is out of sight, and has no size.
  new ResizeObserver(() => {
    const hadNoSize = !map.getSize().x;
    map.invalidateSize();
    if (hadNoSize) showAll();
  }).observe(map.getContainer());

  addImagery(map);
  addAnswers(map);
  addLabels(map);
  followTheCurrentChip(map);
  addReadout(map);
  addPicking(map);
  onCommand("a", showAll, "to-all");
}

function newPane(map, name, zIndex) {
  map.createPane(name).style.zIndex = zIndex;
  return name;
}

function addImagery(map) {
  const bounds = boundsOf([0, 0, ...run.map.size]);
  const roughZoom = Math.floor(Math.log2(ROUGH_PIXELS / Math.max(...run.map.size)));
  const layers = [new ImageryLayer({ bounds, maxNativeZoom: 0, zIndex: 2 })];
  if (roughZoom < -1) layers.unshift(new ImageryLayer({ bounds, maxNativeZoom: roughZoom, zIndex: 1 }));
  for (const layer of layers) {
    layer.addTo(map);
    watch(["sheet", "view"], () => layer.reload());
  }
  const showPixels = () => map.getContainer().classList.toggle("enlarged", map.getZoom() >= 1);
  map.on("zoomend", showPixels);
  showPixels();
}

function addAnswers(map) {
  const layer = new AnswersLayer({
    bounds: boundsOf([0, 0, ...run.map.size]),
    pane: newPane(map, "answers", 300),
  }).addTo(map);
  const showOpacity = () => (map.getPane("answers").style.opacity = byId("opacity").value);
  byId("opacity").addEventListener("input", showOpacity);
  showOpacity();

  async function reload() {
    const version = state.answersVersion;
    await layer.reload();
    if (version === state.answersVersion) map.getContainer().dataset.answers = version;
  }
  watch(["answersVersion", "hasLayers", "layer", "question", "sheet"], reload);
  watch(["labelsVersion"], () => state.layer === "accepted" && reload());
  watch(["isolated", "hasSafeColours"], () => layer.recolour());
}

function addLabels(map) {
  markLabels(map, newPane(map, "labels", 350));
  byId("shows-labels").addEventListener("change", (event) => (map.getPane("labels").hidden = !event.target.checked));
}

function followTheCurrentChip(map) {
  const outline = L.layerGroup().addTo(map);
  let place = null;

  function draw() {
    outline.clearLayers();
    if (place?.sheet !== state.sheet) return;
    const bounds = boundsOf(place.box);
    const side = (place.box[2] - place.box[0]) * map.getZoomScale(map.getZoom(), 0);
    for (const [color, weight] of [
      ["black", 5],
      ["white", 2.5],
    ]) {
      const look = { color, weight, fill: false, interactive: false };
      outline.addLayer(
        side < SMALLEST_OUTLINE
          ? L.circleMarker(bounds.getCenter(), { ...look, radius: 13 })
          : L.rectangle(bounds, look),
      );
    }
  }

  function zoomToIt() {
    if (!place) return;
    update({ sheet: place.sheet });
    const [x, y] = [(place.box[0] + place.box[2]) / 2, (place.box[1] + place.box[3]) / 2];
    const reach = Math.max(40, (CHIPS_AROUND + 0.5) * (place.box[2] - place.box[0]));
    map.fitBounds(boundsOf([x - reach, y - reach, x + reach, y + reach]), { animate: false });
  }

  watch(["current"], () => {
    const now = state.current?.card.onTheMap ?? null;
    if (now === place) return;
    place = now;
    if (place) update({ sheet: place.sheet });
    const centre = place && boundsOf(place.box).getCenter();
    if (centre && !map.getBounds().contains(centre)) map.panTo(centre, { animate: false });
    draw();
  });
  watch(["sheet"], draw);
  map.on("zoomend", draw);
  onCommand("z", zoomToIt, "to-chip");
}
