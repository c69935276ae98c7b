"""Finds images that are copies or crops of each other, also flipped, turned, rescaled or recompressed.

A perceptual hash of each whole image is compared with those of many crops of the others. A coarse hash also matches
images that merely look alike, so the best matches are then aligned and compared by their fine texture.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from eojev.core.progress import progress

THUMBNAIL = 64
HASH_SIDE = 8
TEXTURE_SIDE = 24
TURNS = 8
CROP_SIDES = (1, 0.9, 0.8, 0.7, 0.62, 0.55, 0.49)
CANDIDATES = 3
LEAST_HASH_MATCH = 0.75
LEAST_TEXTURE_MATCH = 0.85
IMAGES_AT_ONCE = 128

Box = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the image


def _crop_boxes() -> Iterator[Box]:
    """The whole image first. Neighbouring crops are about a fourteenth of their side apart."""
    for side in CROP_SIDES:
        starts = np.linspace(0, 1 - side, 1 + round(14 * (1 - side) / side)).tolist()
        for left, top in itertools.product(starts, repeat=2):
            yield left, top, left + side, top + side


BOXES = list(_crop_boxes())
WHOLE = BOXES[0]


def thumbnail(image: Image.Image) -> np.ndarray:
    return np.asarray(image.convert("L").resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BILINEAR))


def lookalikes(images: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> set[int]:
    """Which of the thumbnails `images` contain, or are contained in, one of `others`."""
    if not (images and others):
        return set()
    found = set()
    wholes, crops = _turned_hashes(others), _crop_hashes(others)
    for start in progress(range(0, len(images), IMAGES_AT_ONCE), "Comparing images", delay=3):
        some = images[start : start + IMAGES_AT_ONCE]
        hashed = zip(some, _turned_hashes(some), _crop_hashes(some), strict=True)
        for at, (image, turned, cropped) in enumerate(hashed, start):
            as_a_part = ((image, turn, others[other], box) for other, box, turn in _best(crops @ turned.T))
            as_the_whole = ((others[other], turn, image, box) for other, turn, box in _best(wholes @ cropped.T))
            if any(_verified(*match) for match in itertools.chain(as_a_part, as_the_whole)):
                found.add(at)
    return found


def _turned(pixels: np.ndarray, turn: int) -> np.ndarray:
    return np.rot90(pixels[:, ::-1] if turn >= 4 else pixels, turn)


def _hashes(images: np.ndarray, boxes: Sequence[Box]) -> np.ndarray:
    """[images, boxes, side, side]: the mean brightness of each cell, as a unit vector around zero."""

    def averaging(start: float, stop: float) -> np.ndarray:
        edges, pixels = np.linspace(start, stop, HASH_SIDE + 1) * THUMBNAIL, np.arange(THUMBNAIL)
        return np.diff(np.clip(edges[:, None] - pixels, 0, 1), axis=0).astype(np.float32)

    pixels = images.astype(np.float32)
    of_boxes = [averaging(top, bottom) @ pixels @ averaging(left, right).T for left, top, right, bottom in boxes]
    cells = np.stack(of_boxes, axis=1)
    cells -= cells.mean((2, 3), keepdims=True)
    return cells / np.maximum(np.linalg.norm(cells, axis=(2, 3), keepdims=True), 1)


def _crop_hashes(images: Sequence[np.ndarray]) -> np.ndarray:
    return _hashes(np.stack(images), BOXES).reshape(len(images), len(BOXES), -1)


def _turned_hashes(images: Sequence[np.ndarray]) -> np.ndarray:
    hashes = _hashes(np.stack(images), [WHOLE])[:, 0]
    return np.array([[_turned(each, turn).ravel() for turn in range(TURNS)] for each in hashes])


def _best(matches: np.ndarray) -> list[tuple[int, ...]]:
    """The indices of the best match with each of the few most similar images."""
    scores = matches.max((1, 2))
    likely = [other for other in np.argsort(-scores)[:CANDIDATES] if scores[other] >= LEAST_HASH_MATCH]
    return [(other, *map(int, np.unravel_index(matches[other].argmax(), matches.shape[1:]))) for other in likely]


def _verified(part: np.ndarray, turn: int, whole: np.ndarray, box: int) -> bool:
    """Nudge each edge of the crop for as long as the textures agree better."""
    wanted = _texture(Image.fromarray(_turned(part, turn).astype(np.float32)), WHOLE)
    picture = Image.fromarray(whole.astype(np.float32))
    moves = np.vstack([np.eye(4), [[1, 0, 1, 0], [0, 1, 0, 1]]])  # each edge alone, and the crop across or down
    edges = np.array(BOXES[box])
    best = float(wanted @ _texture(picture, edges))
    for step in (0.02, 0.02, 0.01, 0.01, 0.005):
        for move in (*moves, *-moves):
            tried = np.clip(edges + step * move, 0, 1)
            match = float(wanted @ _texture(picture, tried))
            if match > best:
                edges, best = tried, match
    return best >= LEAST_TEXTURE_MATCH


def _texture(image: Image.Image, box: Sequence[float] | np.ndarray) -> np.ndarray:
    left, top, right, bottom = (THUMBNAIL * float(edge) for edge in box)
    small = image.resize((TEXTURE_SIDE, TEXTURE_SIDE), Image.Resampling.BILINEAR, (left, top, right, bottom))
    # Signed roots, so that one strong edge, such as a shore, does not speak for the whole image.
    detail = ndimage.laplace(np.asarray(small))[1:-1, 1:-1].ravel()
    detail = np.sign(detail) * np.sqrt(np.abs(detail))
    return detail / max(float(np.linalg.norm(detail)), 1e-6)
