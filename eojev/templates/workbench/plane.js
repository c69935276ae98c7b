// The server's places are pixels, with rows that count downwards.

export const latLngOf = (x, y) => L.latLng(-y, x);
export const boundsOf = ([left, top, right, bottom]) => L.latLngBounds(latLngOf(left, top), latLngOf(right, bottom));
export const placeOf = ({ lat, lng }) => ({ x: lng, y: -lat });

export function boxOf(bounds) {
  return { left: bounds.getWest(), top: -bounds.getNorth(), right: bounds.getEast(), bottom: -bounds.getSouth() };
}
