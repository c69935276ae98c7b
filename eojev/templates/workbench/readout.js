// What lies under the pointer, or at the centre for a keyboard, and the scale bar.
import { say } from "../labelling/dom.js";
import { describeAnswer, nameOfLabel } from "../labelling/questions.js";
import { get } from "./api.js";
import { placeOf } from "./plane.js";
import { state, watch } from "./state.js";

const REACH = 4; // screen pixels

export function lookUp(map, latLng) {
  const reach = REACH / map.getZoomScale(map.getZoom(), 0);
  return get("place", { ...placeOf(latLng), reach, sheet: state.sheet, question: state.question.name });
}

export function addReadout(map) {
  let pixelMetres = 1;
  // The scale bar goes by this, and the size of a pixel may differ across the map.
  map.distance = (one, other) => pixelMetres * L.CRS.Simple.distance(one, other);
  const scale = L.control.scale({ imperial: false });
  let pointer = null;
  let isAsking = false;
  let isStale = false;

  async function show() {
    isStale = isAsking;
    if (isAsking) return;
    isAsking = true;
    const found = await lookUp(map, pointer ? map.containerPointToLatLng(pointer) : map.getCenter()).finally(
      () => (isAsking = false),
    );
    say("coordinates", found.coordinates);
    say("hovered", (pointer || map.getContainer().matches(":focus-visible")) && found.ask && describe(found.ask));
    if (found.pixelMetres) {
      pixelMetres = found.pixelMetres;
      scale.addTo(map);
    }
    if (isStale) show();
  }

  map.on("mousemove mouseout", (event) => {
    pointer = event.type === "mousemove" ? event.containerPoint : null;
    show();
  });
  map.on("moveend focus", show);
  watch(["answersVersion", "question", "sheet"], show);
  show();
}

function describe({ id, answer, label, reason }) {
  const parts = [id, answer && describeAnswer(state.question, answer), reason];
  if (label !== null) parts.push(`labelled ${nameOfLabel(state.question, label)}`);
  return parts.filter(Boolean).join(" \u00b7 ");
}
