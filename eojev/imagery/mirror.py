"""Ground mirrored into the gaps of a chip. A model takes black padding for water or shadow, and is sure of it."""

import numpy as np

RIM_WINDOW = 5
DARKEST_RIM = 0.6  # of the brightness beside it


def mirrored_into_gaps(pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """`pixels` [height, width, 3], with the nearest valid ones reflected into those that are not valid."""
    if valid.all() or not valid.any():
        return pixels
    return _mirrored(pixels, valid & ~_dark_rim(pixels, valid))


def _dark_rim(pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Pixels at a swath's edge that are blended with its zeros. With ground on both sides, they pass for a road."""
    from scipy import ndimage  # It is slow to import.

    inner = ndimage.minimum_filter(valid, 3)
    brightness = pixels.sum(2, dtype=np.float32)
    beside = ndimage.uniform_filter(brightness * inner, RIM_WINDOW)
    inner_share = ndimage.uniform_filter(inner.astype(np.float32), RIM_WINDOW)
    is_near_inner = ndimage.maximum_filter(inner, RIM_WINDOW)
    return is_near_inner & ~inner & (brightness * inner_share < DARKEST_RIM * beside)


def _mirrored(pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    # Across the gap's edge first. Along it, the runs of ground are short, and would smear.
    edge_is_level = np.count_nonzero(np.diff(valid, axis=0)) > np.count_nonzero(np.diff(valid, axis=1))
    if edge_is_level:
        return _mirrored(pixels.swapaxes(0, 1), valid.T).swapaxes(0, 1)
    has_ground = np.any(valid, axis=1)
    cols = _mirrored_positions(valid | ~has_ground[:, None])
    (rows,) = _mirrored_positions(has_ground[None])
    return pixels[rows[:, None], cols[rows]]


def _mirrored_positions(valid: np.ndarray) -> np.ndarray:
    """For each place in rows that all have a valid one: itself, or its image in the nearest run of valid places."""
    places = np.broadcast_to(np.arange(valid.shape[1]), valid.shape)
    from_left, distance_left = _from_the_left(valid)
    flipped, distance_right = _from_the_left(valid[:, ::-1])
    from_right = valid.shape[1] - 1 - flipped[:, ::-1]
    return np.where(valid, places, np.where(distance_left <= distance_right[:, ::-1], from_left, from_right))


def _from_the_left(valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each place's image in the run to its left, and how far away that run ends."""
    width = valid.shape[1]
    places = np.arange(width)
    run_end = np.maximum.accumulate(np.where(valid, places, -1), axis=1)
    last_gap = np.maximum.accumulate(np.where(valid, -1, places), axis=1)
    length = np.maximum(1, run_end - np.take_along_axis(last_gap, run_end.clip(0), axis=1))
    distance = places - run_end
    phase = (distance - 1) % (2 * length)
    steps_back = np.minimum(phase, 2 * length - 1 - phase)
    return run_end - steps_back, np.where(run_end < 0, width, distance)
