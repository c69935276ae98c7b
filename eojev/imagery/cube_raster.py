"""Bands of an xarray object as a raster. They are loaded a block at a time, so a lazy one can be of any size."""

import itertools
import math
import threading
import weakref
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import cachetools
import numpy as np
from rasterio.windows import Window

from d3_runtime import ImageError
from eojev.core.digests import short_digest
from eojev.imagery.arrays import nearest
from eojev.imagery.files import gdal_defaults
from eojev.imagery.grid_record import GridRecord
from eojev.imagery.raster import Header, Raster

if TYPE_CHECKING:
    import xarray

SHORTEST_BLOCK = 512  # Dask takes milliseconds to compute anything at all.
CACHE_BYTES = 512 * 2**20
LARGEST_BLOCK_BYTES = CACHE_BYTES // 4  # of all bands together. A chip can lie on four.
# Its default is 5% of the machine. With room for a block, a file's bands are decoded together and only once.
GDAL_CACHE_BYTES = 3 * LARGEST_BLOCK_BYTES // 2
FINGERPRINT_SIDE = 64


class Plane(NamedTuple):
    """One band at one time."""

    key: Hashable  # tells it from the others of its cube
    values: "xarray.Variable"  # with the axes y and x last
    at: Mapping[Hashable, int]  # its place along the others

    def block(self, rows: tuple[int, int], cols: tuple[int, int]) -> "xarray.Variable":
        """In one step. Only then does Dask read just that part of a chunk."""
        *others, _, _ = self.values.dims
        return self.values[(*(self.at[axis] for axis in others), slice(*rows), slice(*cols))]


class _Span(NamedTuple):
    """The part of a window that lies in one block, along one axis."""

    block: tuple[int, int]  # its start and stop in the raster
    in_block: slice | np.ndarray
    in_window: slice


class _Cache(cachetools.LRUCache[Hashable, np.ndarray]):
    """All cubes share one, which goes with the last of them."""

    _in_use: ClassVar["weakref.WeakValueDictionary[str, _Cache]"] = weakref.WeakValueDictionary()

    def __init__(self) -> None:
        super().__init__(CACHE_BYTES, lambda block: block.nbytes)
        self.lock = threading.Lock()

    @classmethod
    def shared(cls) -> "_Cache":
        return cls._in_use.setdefault("", cls())


class Blocks:
    """Those of one cube. They follow its chunks, so that each chunk is computed once while chips are cut from it."""

    def __init__(self, example: "xarray.Variable", bytes_per_pixel: int) -> None:
        """`example` is any of its variables. `bytes_per_pixel` counts all bands of one time."""
        chunks = example.chunks or [_even(size, SHORTEST_BLOCK) for size in example.shape]
        rows, cols = (_merged(sizes) for sizes in chunks[-2:])
        while max(rows) * max(cols) * bytes_per_pixel > LARGEST_BLOCK_BYTES:
            rows, cols = (_halved(rows), cols) if max(rows) > max(cols) else (rows, _halved(cols))
        self._edges = [np.cumsum([0, *sizes]) for sizes in (rows, cols)]
        self._identity = object()
        self._cache = _Cache.shared()
        self._loading_lock = threading.Lock()  # Dask has threads of its own, and readers mostly want the same block.

    def read(self, planes: Sequence[Plane], window: Window, shape: tuple[int, int]) -> np.ndarray:
        out = np.empty((len(planes), *shape), planes[0].values.dtype)
        spans = map(_spans, self._edges, window.toranges(), shape)
        for down, across in itertools.product(*spans):
            for band, block in zip(out, self._loaded(planes, down.block, across.block), strict=True):
                band[down.in_window, across.in_window] = block[down.in_block][:, across.in_block]
        return out

    def _loaded(self, planes: Sequence[Plane], rows: tuple[int, int], cols: tuple[int, int]) -> list[np.ndarray]:
        place = self._identity, rows, cols
        found = self._cached(planes, place)
        if len(found) < len(planes):
            with self._loading_lock:
                found |= self._cached(planes, place)
                missing = {plane.key: plane.block(rows, cols) for plane in planes if plane.key not in found}
                loaded = _arrays_of(missing) if missing else {}
                with self._cache.lock:
                    self._cache.update({(place, key): block for key, block in loaded.items()})
                found |= loaded
        return [found[plane.key] for plane in planes]

    def _cached(self, planes: Sequence[Plane], place: Hashable) -> dict[Hashable, np.ndarray]:
        with self._cache.lock:
            return {key: self._cache[place, key] for key, _, _ in planes if (place, key) in self._cache}


class CubeRaster(Raster):
    def __init__(self, name: str, header: Header, planes: Sequence[Plane], blocks: Blocks) -> None:
        super().__init__(name, header)
        self._planes = planes
        self._blocks = blocks

    def _content_digest(self) -> str:
        """Of a few windows, as for a file on a server: all of a lazy cube may take hours to compute."""
        height, width = self.header.grid.shape.yx
        parts = [f"{GridRecord.of(self.grid).model_dump_json()} {self.header.dtype}".encode()]
        for share in (0.25, 0.5, 0.75):
            col, row = int(share * width), int(share * height)
            window = Window(col, row, min(FINGERPRINT_SIDE, width - col), min(FINGERPRINT_SIDE, height - row))
            parts.append(self._stored([1], window, (window.height, window.width)).tobytes())
        return short_digest(b"".join(parts))

    def _stored(self, bands: Sequence[int], window: Window, shape: tuple[int, int]) -> np.ndarray:
        values = self._blocks.read([self._planes[band - 1] for band in bands], window, shape)
        header = self.header
        if header.dtype == "uint8" and values.dtype.kind == "f" and header.nodata is not None:
            # Masking takes a dark colour, which is 0 in one channel only, for a gap.
            np.nan_to_num(values, copy=False, nan=header.nodata)
        return values


def computed(cube: Any) -> Any:
    """The same DataArray or Dataset in memory."""
    try:
        with gdal_defaults({"GDAL_CACHEMAX": GDAL_CACHE_BYTES}):
            return cube.compute()
    except Exception as error:  # Any library may stand behind a lazy array.
        raise ImageError(f"cannot compute the array: {type(error).__name__}: {error}") from error


def _arrays_of(variables: dict[Hashable, "xarray.Variable"]) -> dict[Hashable, np.ndarray]:
    """In one go, so that bands which share a chunk or a mask compute it once."""
    import xarray  # It is optional.

    loaded = computed(xarray.Dataset(variables))
    return {key: loaded.variables[key].to_numpy() for key in variables}


def _spans(edges: np.ndarray, reach: tuple[int, int], count: int) -> Iterator[_Span]:
    """For `count` pixels that are spread evenly from the start of `reach` to its stop."""
    start, stop = reach
    picked = start + nearest(stop - start, count)
    cuts = np.searchsorted(picked, edges)
    for block in np.flatnonzero(np.diff(cuts)).tolist():
        in_window = slice(cuts[block], cuts[block + 1])
        places = picked[in_window] - edges[block]
        in_block = slice(places[0], places[-1] + 1) if count == stop - start else places
        yield _Span((int(edges[block]), int(edges[block + 1])), in_block, in_window)


def _even(size: int, step: int) -> list[int]:
    return [min(step, size - start) for start in range(0, size, step)]


def _merged(chunks: Sequence[int]) -> list[int]:
    sizes = [0]
    for chunk in chunks:
        if sizes[-1] >= SHORTEST_BLOCK:
            sizes.append(0)
        sizes[-1] += chunk
    return sizes


def _halved(sizes: Sequence[int]) -> list[int]:
    longest = math.ceil(max(sizes) / 2)
    return [part for size in sizes for part in _even(size, longest)]
