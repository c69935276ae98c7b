"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const element = (id) => document.getElementById(id);
const crs = data.isWebMercator ? L.CRS.EPSG3857 : L.CRS.Simple;
const placeOf = ([x, y]) => crs.unproject(L.point(x, y));
const boundsOf = ([west, south, east, north]) => L.latLngBounds(placeOf([west, south]), placeOf([east, north]));
const figure = (value) => Number(value.toPrecision(3)).toLocaleString("en");

const map = L.map("map", { crs, minZoom: data.isWebMercator ? 0 : -20, maxZoom: 24, zoomSnap: 0.25, attributionControl: false });
const answersPane = map.createPane("answers");
answersPane.style.zIndex = 410;
const renderer = L.canvas({ pane: "answers" });
const imagery = L.layerGroup().addTo(map);
const answers = L.layerGroup().addTo(map);
const highlight = L.rectangle([[0, 0], [0, 0]], { pane: "markerPane", color: "white", weight: 2, fill: false });

const question = () => data.questions[element("question").selectedIndex];
const sheet = () => Number(element("sheet").value);

function showImages(group, overlays, pane) {
  group.clearLayers();
  for (const overlay of overlays.filter((each) => each.sheet === sheet())) {
    group.addLayer(L.imageOverlay(overlay.url, boundsOf(overlay.box), { pane }));
  }
}

function showShapes() {
  const { colours, colourOf } = question();
  data.chips.shapes.forEach((shape, chip) => {
    if (data.chips.sheets[chip] !== sheet() || colourOf[chip] === null || !shape) return;
    // The line keeps a footprint that is smaller than a pixel in sight.
    const style = { renderer, color: colours[colourOf[chip]], weight: 4, fillOpacity: 1, interactive: false };
    const pointToLayer = (_, place) => L.circleMarker(place, { ...style, radius: 4 });
    answers.addLayer(L.geoJSON(JSON.parse(shape), { ...style, style, pointToLayer, coordsToLatLng: placeOf }));
  });
}

function showSheet() {
  element("sheet-name").textContent = data.sheets[sheet()];
  showImages(imagery, data.imagery, "overlayPane");
  showImages(answers, question().overlays, "answers");
  if (data.chips.shapes) showShapes();
  showChip(null);
}

function keyEntry(name, colour) {
  const entry = document.createElement("li");
  const swatch = document.createElement("span");
  swatch.className = "swatch";
  swatch.style.background = colour;
  entry.append(swatch, name);
  return entry;
}

function showQuestion() {
  const { title, remarks, options = [], isJudged, colours, ramp, unit, opacity } = question();
  element("title").textContent = title;
  element("remarks").textContent = remarks.join("; ");
  element("key").replaceChildren(...options.map((name, at) => keyEntry(name, colours[at])));
  if (isJudged) element("key").append(keyEntry("for an analyst", "none"));
  element("scale").hidden = !ramp;
  if (ramp) {
    element("ramp").style.background = `linear-gradient(to right, ${colours.join(",")})`;
    ramp.forEach((end, at) => (element("ends").children[at].textContent = `${figure(end)} ${unit}`));
  }
  element("opacity").value = answersPane.style.opacity = opacity;
  showSheet();
}

// Of the chips whose bounds come within a few pixels of it, the one whose centre is nearest.
function chipAt(event) {
  const { x, y } = crs.project(event.latlng);
  const reach = crs.project(map.containerPointToLatLng(event.containerPoint.add([4, 0]))).x - x;
  let nearest = null;
  let least = Infinity;
  data.chips.boxes.forEach(([west, south, east, north], chip) => {
    const gap = Math.max(west - x, x - east, south - y, y - north, 0);
    if (data.chips.sheets[chip] !== sheet() || gap > reach) return;
    const distance = Math.hypot((west + east) / 2 - x, (south + north) / 2 - y) + (gap ? 1e9 : 0);
    if (distance < least) [nearest, least] = [chip, distance];
  });
  return nearest;
}

function describe(chip) {
  const { answers: given, probabilities, colourOf, options, unit } = question();
  if (given[chip] === null) return "no answer";
  if (!options) return `${figure(given[chip])} ${unit}`;
  const answer = `${options[given[chip]] ?? "an option of its own"}, ${Math.round(100 * probabilities[chip])}%`;
  if (colourOf[chip] === null) return `${answer}\nfor an analyst`;
  return colourOf[chip] === given[chip] ? answer : `${answer}\nlabelled ${options[colourOf[chip]]}`;
}

function showChip(chip) {
  element("chip").textContent = chip === null ? "" : `${data.chips.ids[chip]}\n${describe(chip)}`;
  if (chip === null) highlight.remove();
  else highlight.setBounds(boundsOf(data.chips.boxes[chip])).addTo(map);
}

function showEverything() {
  const placed = [...data.imagery, ...data.questions.flatMap((each) => each.overlays)].map((each) => each.box);
  const bounds = L.latLngBounds([]);
  for (const box of placed.length ? placed : data.chips.boxes) bounds.extend(boundsOf(box));
  map.invalidateSize();
  if (bounds.isValid()) map.fitBounds(bounds, { padding: [12, 12], animate: false });
  else map.setView([0, 0], 0);
}

function start() {
  element("question").append(...data.questions.map(({ name }) => new Option(name)));
  element("question").hidden = data.questions.length < 2;
  element("sheet").max = data.sheets.length - 1;
  element("sheets").hidden = data.sheets.length < 2;
  element("credit").textContent = [data.credit, data.baseMap?.credit].filter(Boolean).join(". ");
  if (data.baseMap) L.tileLayer(data.baseMap.url, { maxNativeZoom: 19, maxZoom: 24 }).addTo(map);
  showEverything();
  if (data.hasScale) L.control.scale({ imperial: false }).addTo(map);
  showQuestion();

  element("question").addEventListener("change", showQuestion);
  element("sheet").addEventListener("input", showSheet);
  element("opacity").addEventListener("input", (event) => (answersPane.style.opacity = event.target.value));
  map.on("mousemove click", (event) => showChip(chipAt(event)));
  // A notebook may load its output while that is out of sight, and has no size.
  if (!map.getSize().x) window.addEventListener("resize", showEverything, { once: true });
}

start();
