// Picking one chip on the map, or a box of them, by pointer or by keyboard.
import { byId } from "../labelling/dom.js";
import { get } from "./api.js";
import { onBoxDrag } from "./box_drag.js";
import { choosing, pick } from "./labeller.js";
import { boxOf } from "./plane.js";
import { lookUp } from "./readout.js";
import { state, update, watch } from "./state.js";
import { complain } from "./trouble.js";

export function addPicking(map) {
  const container = map.getContainer();
  const outline = L.rectangle(
    [
      [0, 0],
      [0, 0],
    ],
    { color: "white", weight: 2, dashArray: "5 4", interactive: false, pane: "markerPane" },
  );
  let isBoxing = false;
  let firstCorner = null; // of a box by keyboard

  function setBoxing(isOn) {
    isBoxing = isOn;
    byId("box-tool").setAttribute("aria-pressed", isOn);
    container.classList.toggle("boxing", isOn);
    map.dragging[isOn ? "disable" : "enable"]();
  }

  function pickAt(latLng) {
    pick(async () => (await lookUp(map, latLng)).ask?.chip);
  }

  function selectIn(bounds) {
    setBoxing(false);
    outline.remove();
    choosing(async () => {
      const chips = await get("area", { ...boxOf(bounds), sheet: state.sheet, question: state.question.name });
      update({ selection: chips });
      if (chips.length) outline.setBounds(bounds).addTo(map);
      else complain("that box holds the centre of no chip");
    });
  }

  function onEnter(event) {
    const corner = firstCorner;
    firstCorner = event.shiftKey && !corner ? map.getCenter() : null;
    if (corner) selectIn(L.latLngBounds(corner, map.getCenter()));
    else if (!firstCorner) pickAt(map.getCenter());
  }

  onBoxDrag(
    container,
    (event) => isBoxing || event.shiftKey,
    ({ left, top, right, bottom }) => {
      const latLngAt = (clientX, clientY) => map.mouseEventToLatLng({ clientX, clientY });
      selectIn(L.latLngBounds(latLngAt(left, top), latLngAt(right, bottom)));
    },
  );
  byId("box-tool").addEventListener("click", () => setBoxing(!isBoxing));
  map.on("click", (event) => pickAt(event.latlng));
  map.on("move", () => firstCorner && outline.setBounds(L.latLngBounds(firstCorner, map.getCenter())).addTo(map));
  container.addEventListener(
    "keydown",
    (event) => event.key === "Enter" && event.target === container && onEnter(event),
  );
  container.addEventListener("blur", () => {
    if (firstCorner) outline.remove();
    firstCorner = null;
  });
  watch(["selection"], () => outline.remove());
  watch(["step"], () => {
    setBoxing(false);
    byId("box-tool").hidden = state.step === "audit";
  });
}
