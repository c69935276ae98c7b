"""Finds the product behind a file, a folder of one file per band, or a STAC item."""

import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from d3_runtime import ImageError, fetch_bytes, without_secrets
from eojev.errors import RenderingError
from eojev.imagery.product import Band, Product, find_date, offset_in_header
from eojev.imagery.sensors import CLOUD_BANDS, band_name, recognise
from eojev.imagery.storage import RASTER_SUFFIXES, is_remote, open_raster, suffix_of

_BAND_IN_FILE_NAME = re.compile(
    r"(?:^|[_.-])((?:S[RT]_)?B(?:\d\d?|8A)|SCL|QA_PIXEL|VV|VH|HH|HV|red|green|blue|nir)(?:_(\d+)m)?(?=$|[_.-])",
    re.IGNORECASE,
)


def open_product(source: Any) -> Product:
    if isinstance(source, str | os.PathLike):
        location = os.fspath(source)
        if not is_remote(location) and (folder := Path(location).expanduser()).is_dir():
            if (product := band_folder(folder)) is None:
                raise ImageError(f"{folder} is a folder, but not one with a file for each band (B04, red, VV, ...)")
            return product
        if is_stac(location):
            return _stac_item(location)
    return Product.of_raster(open_raster(source))


def is_stac(location: str) -> bool:
    return suffix_of(location) == ".json" or (is_remote(location) and "/items/" in urlsplit(location).path)


def band_folder(folder: Path) -> Product | None:
    """The product whose bands lie in `folder`, or None if it holds separate images."""
    # A Sentinel-2 product, at whichever level it was unpacked, or a flat folder.
    patterns = ("GRANULE/*/IMG_DATA/**/*", "IMG_DATA/**/*", "R[126]0m/*", "*")
    found: dict[str, dict[str, tuple[int, Path]]] = {}
    for path in sorted(path for pattern in patterns for path in folder.glob(pattern)):
        matches = list(_BAND_IN_FILE_NAME.finditer(path.stem))
        if matches and path.suffix.lower() in RASTER_SUFFIXES and not path.name.startswith("."):
            match = matches[-1]
            bands = found.setdefault(path.stem[: match.start()] + path.stem[match.end() :], {})
            name, candidate = band_name(match[1]), (int(match[2] or 0), path)
            bands[name] = min(bands.get(name, candidate), candidate)  # the finest resolution
    products = {stem: bands for stem, bands in found.items() if len(bands) > 1}
    if not products:
        return None
    stem, files = next(iter(products.items()))
    listed = tuple(Band.in_file(name, str(path)) for name, (_, path) in sorted(files.items()))
    first = listed[0].raster
    if len(first.header.colours) > 1:
        return None
    if len(products) > 1:
        names = ", ".join(list(products)[:3])
        raise RenderingError(f"{folder} holds the bands of {len(products)} scenes ({names}); give each its own folder")
    xml = _product_xml(folder)
    text = xml.read_text(errors="replace") if xml else ""
    sensor = recognise(f"{stem} {xml.name if xml else ''} {folder.resolve().name}", files, "int" in first.header.dtype)
    offset = offset_in_header(first)
    if xml and "PROCESSING_BASELINE" in text:
        declared = re.search(r"<(?:BOA|RADIO)_ADD_OFFSET\b[^>]*>\s*(-?\d+)", text)
        offset = (float(declared[1]) if declared else 0.0, xml.name)
    return Product(str(folder), listed, sensor, find_date([stem, folder.resolve().name]), offset)


def _product_xml(folder: Path) -> Path | None:
    inside_product = [parent for parent in folder.resolve().parents if parent.suffix == ".SAFE"]
    return next((xml for place in (folder, *inside_product) for xml in sorted(place.glob("MTD_MSIL*.xml"))), None)


def _stac_item(location: str) -> Product:
    import pystac

    name = without_secrets(location)
    try:
        stored = json.loads(fetch_bytes(location))
        item = pystac.Item.from_dict(stored, migrate=False)
    except ImageError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, pystac.STACError, pystac.STACTypeError) as error:
        raise ImageError(f"{name} is not a STAC item: {without_secrets(str(error))[:200]}") from None
    base = location.partition("?")[0] if is_remote(location) else str(Path(location).expanduser().resolve())
    assets: dict[str, Any] = {}
    # Finest first: the same band may be listed again at 20 m and 60 m.
    for key, asset in sorted(item.assets.items(), key=lambda pair: bool(re.search(r"_\d+m$", pair[0]))):
        described = asset.extra_fields.get("eo:bands") or asset.extra_fields.get("bands") or [{}]
        if len(described) == 1 and suffix_of(asset.href) in RASTER_SUFFIXES:
            candidates = [band_name(text) for text in (described[0].get("name", ""), key)]
            if known := [each for each in candidates if _BAND_IN_FILE_NAME.fullmatch(each)]:
                assets.setdefault(known[0], asset)
    identifiers = f"{item.id} {item.collection_id} {item.properties.get('s2:product_type', '')}"
    sensor = recognise(identifiers, assets, integers="palsar" in identifiers.lower())
    date = find_date([str(stored["properties"].get(key)) for key in ("datetime", "start_datetime")])
    if not assets.keys() - set(CLOUD_BANDS):
        whole = next((item.assets[key] for key in ("image", "visual", "data") if key in item.assets), None)
        if whole is None:
            raise ImageError(f"the STAC item {name} lists no band or image among its assets: {', '.join(item.assets)}")
        inner = Product.of_raster(open_raster(pystac.utils.make_absolute_href(whole.href, base)))
        return Product(name, inner.bands, sensor or inner.sensor, date, inner.offset)
    bands = tuple(Band.in_file(band, pystac.utils.make_absolute_href(a.href, base)) for band, a in assets.items())
    return Product(name, bands, sensor, date, _stac_offset(item.properties, assets.get("B04")))


def _stac_offset(properties: dict[str, Any], red: Any) -> tuple[float, str] | None:
    # This wins over `raster:bands`, which some catalogues leave at -0.1 after removing the offset.
    if any(key.endswith("boa_offset_applied") and value is True for key, value in properties.items()):
        return 0.0, "the STAC item's boa_offset_applied"
    fields = red.extra_fields if red else {}
    scaling = (fields.get("raster:bands") or [{key.removeprefix("raster:"): v for key, v in fields.items()}])[0]
    if scaling.get("scale") and "offset" in scaling:
        return round(scaling["offset"] / scaling["scale"], 3), "the STAC item's raster:bands"
    if str(properties.get("s2:processing_baseline", "9")) < "04":
        return 0.0, "the STAC item's processing baseline"
    return None
