"""Products that have one file for each band, in a folder or an archive."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from eojev.core.errors import RenderingError
from eojev.imagery import landsat
from eojev.imagery.band_names import band_name
from eojev.imagery.containers import Container, Folder
from eojev.imagery.locations import RASTER_SUFFIXES
from eojev.imagery.product import Band, Offset, Product, find_date, offset_in
from eojev.imagery.sensors import recognise

# A band, and then perhaps its resolution, as in B04_10m.
BAND_IN_FILE_NAME = re.compile(
    r"(?:^|[_.-])((?:S[RT]_)?B(?:\d\d?|8A)|SCL|QA_PIXEL|Fmask|VV|VH|HH|HV|red[ _]?edge|red|green|blue|nir)"
    r"(?:_(\d+)m)?(?=$|[_.-])",
    re.IGNORECASE,
)


def band_folder(folder: Path) -> Product | None:
    return band_product(Folder(folder))


def band_product(container: Container) -> Product | None:
    """The product whose bands lie in `container`, or None if it holds separate images."""
    scenes = {stem: files for stem, files in _band_files(container.band_candidates()).items() if len(files) > 1}
    if not scenes:
        return None
    stem, files = next(iter(scenes.items()))
    openers = {name: functools.cache(functools.partial(container.open, member)) for name, member in files.items()}
    bands = tuple(Band(name, opener) for name, opener in sorted(openers.items()))
    header = bands[0].raster.header
    if header.band_count > 1:
        return None
    if len(scenes) > 1:
        names = ", ".join(list(scenes)[:3])
        raise RenderingError(
            f"{container.path} holds the bands of {len(scenes)} scenes ({names}); give each its own folder"
        )
    xml_name, xml = container.metadata("MTD_MSIL*.xml") or ("", "")
    own_name = container.path.resolve().name
    sensor = recognise(f"{stem} {xml_name} {own_name}", files, header.holds_integers)
    if sensor and sensor.name.startswith("landsat") and sensor.name.endswith("-l1"):
        _, mtl = container.metadata("*_MTL.*") or ("", "")
        bands = landsat.calibrated(bands, mtl)
    offset = _offset_in_xml(xml_name, xml) or offset_in(header)
    return Product(str(container.path), bands, sensor, find_date([stem, own_name]), offset)


def _band_files(members: Iterable[PurePosixPath]) -> dict[str, dict[str, PurePosixPath]]:
    """Each band's file of the finest resolution, by what the files of one scene have in common in their names."""
    found = []  # each file, after its resolution in metres
    for member in sorted(members):
        matches = list(BAND_IN_FILE_NAME.finditer(member.stem))
        if matches and member.suffix.lower() in RASTER_SUFFIXES and not member.name.startswith("."):
            match = matches[-1]
            found.append((int(match[2] or 0), member, match))
    scenes: dict[str, dict[str, PurePosixPath]] = defaultdict(dict)
    for _, member, match in sorted(found, key=lambda each: each[0]):
        stem = member.stem[: match.start()] + member.stem[match.end() :]
        scenes[stem].setdefault(band_name(match[1]), member)
    return scenes


def _offset_in_xml(name: str, xml: str) -> Offset | None:
    if "PROCESSING_BASELINE" not in xml:
        return None
    declared = re.search(r"<(?:BOA|RADIO)_ADD_OFFSET\b[^>]*>\s*(-?\d+)", xml)
    return Offset(float(declared[1]) if declared else 0.0, name)
