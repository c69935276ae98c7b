"""Products that a STAC item describes."""

import json
import re
from pathlib import Path

import pystac
from pystac.extensions.eo import AssetEOExtension
from pystac.extensions.eo import Band as EOBand
from pystac.extensions.raster import AssetRasterExtension, RasterBand

from d3_runtime import ImageError, fetch_bytes, without_secrets
from eojev.imagery.band_files import BAND_IN_FILE_NAME
from eojev.imagery.files import open_location
from eojev.imagery.locations import RASTER_SUFFIXES, is_remote, suffix_of
from eojev.imagery.product import Band, DeclaredOffset, Product, find_date
from eojev.imagery.sensors import CLOUD_BANDS, band_name, recognise

WHOLE_IMAGE_ASSETS = ("image", "visual", "data")


def open_item(location: str) -> Product:
    name = without_secrets(location)
    base = location.partition("?")[0] if is_remote(location) else str(Path(location).expanduser().resolve())
    content = fetch_bytes(location)
    try:
        item = pystac.Item.from_dict(json.loads(content), migrate=False)
    except (ValueError, KeyError, TypeError, AttributeError, pystac.STACError, pystac.STACTypeError) as error:
        raise ImageError(f"{name} is not a STAC item: {without_secrets(str(error))[:200]}") from None
    return product_of_item(item, name, base)


def product_of_item(item: pystac.Item, name: str, base: str | None) -> Product:
    """`base` is where the item lies, if anywhere. Relative links start from there."""

    def location_of(asset: pystac.Asset) -> str:
        return pystac.utils.make_absolute_href(asset.href, base)

    assets = _band_assets(item)
    identifiers = f"{item.id} {item.collection_id} {item.properties.get('s2:product_type', '')}"
    sensor = recognise(identifiers, assets, integers="palsar" in identifiers.lower())
    date = find_date([str(item.datetime), str(item.properties.get("start_datetime"))])
    if assets.keys() - set(CLOUD_BANDS):
        bands = tuple(Band.in_file(band, location_of(asset)) for band, asset in assets.items())
        return Product(name, bands, sensor, date, _offset(item, assets.get("B04")))
    for key in WHOLE_IMAGE_ASSETS:
        if key in item.assets:
            whole = Product.of_raster(open_location(location_of(item.assets[key])))
            return Product(name, whole.bands, sensor or whole.sensor, date, whole.offset)
    raise ImageError(f"the STAC item {name} lists no band or image among its assets: {', '.join(item.assets)}")


def _band_assets(item: pystac.Item) -> dict[str, pystac.Asset]:
    """The assets that hold one known band each, by its name."""
    assets: dict[str, pystac.Asset] = {}
    # Finest first: the same band may be listed again at 20 m and 60 m.
    for key in sorted(item.assets, key=lambda key: bool(re.search(r"_\d+m$", key))):
        asset = item.assets[key]
        described = _eo_bands(asset)
        if len(described) > 1 or suffix_of(asset.href) not in RASTER_SUFFIXES:
            continue
        spellings = [band.properties.get("name", "") for band in described] + [key]
        known = [name for name in map(band_name, spellings) if BAND_IN_FILE_NAME.fullmatch(name)]
        if known:
            assets.setdefault(known[0], asset)
    return assets


def _offset(item: pystac.Item, red: pystac.Asset | None) -> DeclaredOffset | None:
    # This wins over `raster:bands`, which some catalogues leave at -0.1 after removing the offset.
    if any(key.endswith("boa_offset_applied") and value is True for key, value in item.properties.items()):
        return DeclaredOffset(0.0, "the STAC item's boa_offset_applied")
    scaling = _raster_band(red) if red else None
    if scaling and scaling.scale and scaling.offset is not None:
        return DeclaredOffset(round(scaling.offset / scaling.scale, 3), "the STAC item's raster:bands")
    if str(item.properties.get("s2:processing_baseline", "9")) < "04":
        return DeclaredOffset(0.0, "the STAC item's processing baseline")
    return None


# The extensions' classes are built directly, since `asset.ext` refuses the many items that do not declare them.
# STAC 1.1 moves their fields to the asset itself, where pystac does not look.


def _eo_bands(asset: pystac.Asset) -> list[EOBand]:
    return AssetEOExtension(asset).bands or list(map(EOBand, asset.extra_fields.get("bands") or ()))


def _raster_band(asset: pystac.Asset) -> RasterBand:
    if bands := AssetRasterExtension(asset).bands:
        return bands[0]
    return RasterBand({key.removeprefix("raster:"): value for key, value in asset.extra_fields.items()})
