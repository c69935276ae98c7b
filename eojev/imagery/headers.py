"""What GDAL knows of a file: its bands and its place on Earth, however that is recorded."""

import numpy as np
import rasterio.crs
import rasterio.transform
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.enums import Compression, MaskFlags, Resampling
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT

from d3_runtime import ImageError
from eojev.imagery.grids import PIXEL_TRANSFORM, rounded
from eojev.imagery.projection import WGS84, crs_of
from eojev.imagery.raster import Header

CONTROL_POINT_TOLERANCE = 0.25  # in pixels
LOSSY_DRIVERS = ("JPEG", "WEBP")
LOSSY_COMPRESSIONS = (Compression.jpeg, Compression.webp)


def rectified(dataset: DatasetReader) -> DatasetReader:
    """Warped onto a grid, if its control points do not lie on one."""
    points, crs = dataset.gcps
    if not (crs and len(points) >= 3 and dataset.transform.is_identity) or _through_control_points(dataset):
        return dataset
    is_classes = dataset.colorinterp[0].name == "palette"
    return WarpedVRT(
        dataset, src_crs=crs, crs=crs, resampling=Resampling.nearest if is_classes else Resampling.bilinear
    )


def header_of(dataset: DatasetReader, name: str, prj: str | None) -> Header:
    """`prj` is the text of the .prj file beside it, which goes with a world file, and which GDAL does not read."""
    if not dataset.count or "complex" in dataset.dtypes[0]:
        raise ImageError(f"{name} holds no bands of real numbers")
    stored = dataset.src_dataset if isinstance(dataset, WarpedVRT) else dataset
    colours = [colour.name for colour in stored.colorinterp]
    if (stored.descriptions[-1] or "").lower() == "alpha":
        colours[-1] = "alpha"
    scaling = tuple(zip(stored.scales, stored.offsets, strict=True))
    bits = stored.tags(1, ns="IMAGE_STRUCTURE").get("NBITS")
    return Header(
        grid=_grid_of(dataset, name, prj),
        dtype=dataset.dtypes[0],
        colours=tuple(colours),
        descriptions=stored.descriptions,
        nodata=dataset.nodata if _declares_its_nodata(stored) else None,
        scaling=scaling if set(scaling) != {(1, 0)} else (),
        tags=stored.tags(),
        variable=stored.tags(1).get("NETCDF_VARNAME"),
        palette=tuple(stored.colormap(1).values()) if colours[0] == "palette" else None,
        bits=int(bits) if bits else None,
        has_mask=dataset.mask_flag_enums[0] == [MaskFlags.per_dataset],
        has_overviews=bool(dataset.overviews(1)),
        is_lossy=stored.driver in LOSSY_DRIVERS or stored.compression in LOSSY_COMPRESSIONS,
        block_shape=dataset.block_shapes[0],
    )


def _declares_its_nodata(dataset: DatasetReader) -> bool:
    """GDAL reports NetCDF's default for a variable that declares none."""
    return dataset.driver != "netCDF" or not {"_FillValue", "missing_value"}.isdisjoint(dataset.tags(1))


def _grid_of(dataset: DatasetReader, name: str, prj: str | None) -> GeoBox:
    _, control_crs = dataset.gcps
    if not dataset.transform.is_identity:
        if dataset.crs:
            return GeoBox(dataset.shape, dataset.transform, crs_of(dataset.crs))
        if prj:
            return GeoBox(dataset.shape, dataset.transform, crs_of(_parsed(prj, name)))
        if "degrees_north" in dataset.tags().values():  # NetCDF on axes of longitude and latitude
            return GeoBox(dataset.shape, dataset.transform, WGS84)
    elif control_crs and (transform := _through_control_points(dataset)):
        return GeoBox(dataset.shape, transform, crs_of(control_crs))
    return GeoBox(dataset.shape, PIXEL_TRANSFORM, None)


def _parsed(prj: str, name: str) -> rasterio.crs.CRS:
    try:
        crs = rasterio.crs.CRS.from_wkt(prj.strip())
    except rasterio.errors.CRSError:
        raise ImageError(f"the .prj file of {name} does not hold a CRS as WKT") from None
    code = crs.to_epsg()
    return rasterio.crs.CRS.from_epsg(code) if code else crs


def _through_control_points(dataset: DatasetReader) -> Affine | None:
    """The transform that meets all of them, if there is one. The pixels then need no resampling."""
    points, _ = dataset.gcps
    transform = rasterio.transform.from_gcps(points)
    if len(points) < 3 or transform.is_degenerate:
        return None
    misses = [np.subtract(~transform @ (point.x, point.y), (point.col, point.row)) for point in points]
    if np.abs(misses).max() >= CONTROL_POINT_TOLERANCE:
        return None
    return rounded(transform)
