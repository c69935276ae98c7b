"""Paths and URLs."""

from pathlib import Path

from d3_runtime import without_secrets

PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif"}
RASTER_SUFFIXES = {".tif", ".tiff", ".jp2", ".vrt", ".img"}
IMAGE_SUFFIXES = PICTURE_SUFFIXES | RASTER_SUFFIXES
NETCDF_SUFFIXES = {".nc", ".nc4"}
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")


def is_remote(location: str) -> bool:
    return "://" in location or location.startswith("/vsi")


def is_web_address(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def suffix_of(location: str) -> str:
    return Path(without_secrets(location)).suffix.lower()


def side_files(image: Path) -> list[Path]:
    """Those that place or mask it."""
    suffix = image.suffix
    endings = [suffix[:2] + suffix[-1:] + "w", f"{suffix}w", ".wld", ".prj", f"{suffix}.msk"]
    beside = [image.with_name(image.stem + ending) for ending in endings]
    return [file for file in beside if file.is_file()]
