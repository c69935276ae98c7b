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
