"""Products that are a folder with one file for each band."""

import re
from collections import defaultdict
from pathlib import Path

from eojev.core.errors import RenderingError
from eojev.imagery.locations import RASTER_SUFFIXES
from eojev.imagery.product import Band, DeclaredOffset, Product, find_date, offset_in
from eojev.imagery.sensors import band_name, recognise

# A band, and then perhaps its resolution, as in B04_10m.
BAND_IN_FILE_NAME = re.compile(
    r"(?:^|[_.-])((?:S[RT]_)?B(?:\d\d?|8A)|SCL|QA_PIXEL|VV|VH|HH|HV|red|green|blue|nir)(?:_(\d+)m)?(?=$|[_.-])",
    re.IGNORECASE,
)
# A Sentinel-2 product, at whichever level it was unpacked, or a flat folder.
BAND_FILE_PATTERNS = ("GRANULE/*/IMG_DATA/**/*", "IMG_DATA/**/*", "R[126]0m/*", "*")


def band_folder(folder: Path) -> Product | None:
    """The product whose bands lie in `folder`, or None if it holds separate images."""
    scenes = {stem: files for stem, files in _band_files(folder).items() if len(files) > 1}
    if not scenes:
        return None
    stem, files = next(iter(scenes.items()))
    bands = tuple(Band.in_file(name, str(path)) for name, path in sorted(files.items()))
    header = bands[0].raster.header
    if header.band_count > 1:
        return None
    if len(scenes) > 1:
        names = ", ".join(list(scenes)[:3])
        raise RenderingError(f"{folder} holds the bands of {len(scenes)} scenes ({names}); give each its own folder")
    xml = _product_xml(folder)
    folder_name = folder.resolve().name
    sensor = recognise(f"{stem} {xml.name if xml else ''} {folder_name}", files, header.holds_integers)
    offset = _offset_in_xml(xml) if xml else None
    return Product(str(folder), bands, sensor, find_date([stem, folder_name]), offset or offset_in(header))


def _band_files(folder: Path) -> dict[str, dict[str, Path]]:
    """Each band's file of the finest resolution, by what the files of one scene have in common in their names."""
    found = []
    for path in sorted(path for pattern in BAND_FILE_PATTERNS for path in folder.glob(pattern)):
        matches = list(BAND_IN_FILE_NAME.finditer(path.stem))
        if matches and path.suffix.lower() in RASTER_SUFFIXES and not path.name.startswith("."):
            found.append((path, matches[-1]))
    scenes: dict[str, dict[str, Path]] = defaultdict(dict)
    for path, match in sorted(found, key=lambda pair: int(pair[1][2] or 0)):
        stem = path.stem[: match.start()] + path.stem[match.end() :]
        scenes[stem].setdefault(band_name(match[1]), path)
    return scenes


def _product_xml(folder: Path) -> Path | None:
    safe_folders = [parent for parent in folder.resolve().parents if parent.suffix == ".SAFE"]
    for place in (folder, *safe_folders):
        if files := sorted(place.glob("MTD_MSIL*.xml")):
            return files[0]
    return None


def _offset_in_xml(xml: Path) -> DeclaredOffset | None:
    text = xml.read_text(errors="replace")
    if "PROCESSING_BASELINE" not in text:
        return None
    declared = re.search(r"<(?:BOA|RADIO)_ADD_OFFSET\b[^>]*>\s*(-?\d+)", text)
    return DeclaredOffset(float(declared[1]) if declared else 0.0, xml.name)
