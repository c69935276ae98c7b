"""Products that a STAC item describes."""

import contextlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pystac
from pystac.extensions.eo import AssetEOExtension
from pystac.extensions.eo import Band as EOBand
from pystac.extensions.raster import AssetRasterExtension, RasterBand

from d3_runtime import ImageError, fetch_bytes, without_secrets
from eojev.imagery.band_files import BAND_IN_FILE_NAME
from eojev.imagery.band_names import CLOUD_BANDS, TRUE_COLOUR, band_name, meanings
from eojev.imagery.files import open_location
from eojev.imagery.locations import RASTER_SUFFIXES, is_remote, suffix_of
from eojev.imagery.product import Band, Offset, Product, find_date
from eojev.imagery.sensors import recognise

WHOLE_IMAGE_ASSETS = ("image", "visual", "data", "analytic")


def open_item(location: str) -> Product:
    name = without_secrets(location)
    base = location.partition("?")[0] if is_remote(location) else str(Path(location).expanduser().resolve())
    content = fetch_bytes(location)
    try:
        item = pystac.Item.from_dict(json.loads(content), migrate=False)
    except (ValueError, KeyError, TypeError, AttributeError, pystac.STACError, pystac.STACTypeError) as error:
        raise ImageError(f"{name} is not a STAC item: {without_secrets(str(error))[:200]}") from None
    return product_of_item(item, name, base)


def items_in(given: object) -> list[pystac.Item] | None:
    """Of a collection, a catalogue or a search of pystac-client. None for anything else."""
    if hasattr(given, "item_collection"):
        given = given.item_collection()
    if not isinstance(given, pystac.Catalog | pystac.ItemCollection):
        return None
    try:
        items = list(given.get_items(recursive=True) if isinstance(given, pystac.Catalog) else given)
    except (OSError, pystac.STACError) as error:
        raise ImageError(f"cannot list the STAC collection: {without_secrets(str(error))}") from None
    if not items:
        raise ImageError("the STAC collection or search has no items")
    return items


def items_in_file(path: Path) -> list[pystac.Item] | None:
    """Of a collection, a catalogue or a saved search. None for any other file, whose reader will say what is wrong."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, AttributeError, pystac.STACTypeError):
        kind = json.loads(path.read_bytes())["type"]
        if kind == "FeatureCollection":
            return items_in(pystac.ItemCollection.from_file(path))
        if kind in ("Collection", "Catalog"):
            return items_in(pystac.read_file(path))
    return None


def has_remote_assets(item: pystac.Item) -> bool:
    return any(is_remote(asset.get_absolute_href() or asset.href) for asset in item.assets.values())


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
        offset = offset_in_properties(item.properties, assets.get("B04") or assets.get("red"))
        return Product(name, bands, sensor, date, offset)
    for asset in _whole_image_assets(item):
        whole = Product.of_raster(open_location(location_of(asset)))
        names = list(map(_name_of, _eo_bands(asset)))
        if len(names) != len(whole.bands) or not all(names):
            return Product(name, whole.bands, sensor or whole.sensor, date, whole.offset)
        sensor = recognise(identifiers, names, whole.lead.header.holds_integers) or whole.sensor
        offset = offset_in_properties(item.properties, asset) or whole.offset
        return Product(name, Band.all_of(whole.lead, names), sensor, date, offset)
    raise ImageError(f"the STAC item {name} lists no band or image among its assets: {', '.join(item.assets)}")


def _whole_image_assets(item: pystac.Item) -> list[pystac.Asset]:
    """The likeliest first."""
    by_key = [item.assets[key] for key in WHOLE_IMAGE_ASSETS if key in item.assets]
    rasters = [asset for asset in item.assets.values() if suffix_of(asset.href) in RASTER_SUFFIXES]
    return by_key + [asset for asset in rasters if len(_eo_bands(asset)) > 1 or "data" in (asset.roles or ())]


def _name_of(band: EOBand) -> str | None:
    """Its own name, unless only its common name or its wavelength says what it is."""
    own = band_name(band.properties.get("name") or "")
    common = _common_name(band)
    micrometres = band.center_wavelength or band.properties.get("eo:center_wavelength")
    if common in TRUE_COLOUR and common not in meanings(own):
        return f"{own} ({common})" if own else common
    if not common and micrometres and len(meanings(own)) == 1 and not BAND_IN_FILE_NAME.fullmatch(own):
        return f"{own} {micrometres:.3f} um".strip()
    return own or common


def _band_assets(item: pystac.Item) -> dict[str, pystac.Asset]:
    """The assets that hold one known band each, by its name. Of several, the finest."""
    keys: dict[str, str] = {}
    # Plain keys come first. The same band may be listed again at 20 m and 60 m, in any order.
    for key in sorted(item.assets, key=lambda key: _metres_in(key) > 0):
        band = _band_in(key, item.assets[key])
        if band and (band not in keys or _metres_in(key) < _metres_in(keys[band])):
            keys[band] = key
    return {band: item.assets[key] for band, key in keys.items()}


def _band_in(key: str, asset: pystac.Asset) -> str | None:
    described = _eo_bands(asset)
    if len(described) > 1 or suffix_of(asset.href) not in RASTER_SUFFIXES:
        return None
    own_names = [band.properties.get("name") for band in described]
    spellings = filter(None, [*own_names, key, *map(_common_name, described)])
    return next((name for name in map(band_name, spellings) if BAND_IN_FILE_NAME.fullmatch(name)), None)


def _metres_in(key: str) -> int:
    """The resolution that a key such as B04_20m names, or 0."""
    found = re.search(r"_(\d+)m$", key)
    return int(found[1]) if found else 0


def offset_in_properties(properties: Mapping[str, Any], red: pystac.Asset | None = None) -> Offset | None:
    """Of an item. `red` is the asset of that band."""
    # This wins over `raster:bands`, which some catalogues leave at -0.1 after removing the offset.
    if any(key.endswith("boa_offset_applied") and str(value) == "True" for key, value in properties.items()):
        return Offset(0.0, "the STAC item's boa_offset_applied")
    scaling = _raster_band(red) if red else None
    if scaling and scaling.scale and scaling.offset is not None:
        return Offset(round(scaling.offset / scaling.scale, 3), "the STAC item's raster:bands")
    if str(properties.get("s2:processing_baseline", "9")) < "04":
        return Offset(0.0, "the STAC item's processing baseline")
    return None


# The extensions' classes are built directly, since `asset.ext` refuses the many items that do not declare them.
# STAC 1.1 moves their fields to the asset and its `bands`, where pystac does not look.


def _eo_bands(asset: pystac.Asset) -> list[EOBand]:
    return AssetEOExtension(asset).bands or list(map(EOBand, asset.extra_fields.get("bands") or ()))


def _common_name(band: EOBand) -> str | None:
    return band.common_name or band.properties.get("eo:common_name")


def _raster_band(asset: pystac.Asset) -> RasterBand:
    if bands := AssetRasterExtension(asset).bands:
        return bands[0]
    first_band, *_ = asset.extra_fields.get("bands") or [{}]
    fields = asset.extra_fields | first_band
    return RasterBand({key.removeprefix("raster:"): value for key, value in fields.items()})
