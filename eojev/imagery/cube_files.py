"""The file that an xarray object was opened from. It knows some things that rioxarray does not pass on."""

from pathlib import Path, PurePath

from d3_runtime import ImageError, without_secrets
from eojev.imagery.cube_axes import Cube
from eojev.imagery.files import FileRaster
from eojev.imagery.locations import is_remote
from eojev.imagery.raster import Header


def file_behind(cube: Cube) -> str | None:
    """The name of the file that it was opened from."""
    source = cube.encoding.get("source")
    return PurePath(without_secrets(source)).name if isinstance(source, str) else None


def header_behind(cube: Cube) -> Header | None:
    """That of the local file which rioxarray has opened. xarray forgets the file once it computes new values."""
    source = cube.encoding.get("source")
    if "rasterio_dtype" not in cube.encoding or not isinstance(source, str) or is_remote(source):
        return None
    try:
        return FileRaster(source, source, own_file=Path(source)).header
    except ImageError:  # A loaded array outlives its file.
        return None
