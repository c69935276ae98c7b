"""Folders and archives that hold the files of one product."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Protocol

from eojev.core.archives import Archive
from eojev.imagery.files import FileRaster, open_location
from eojev.imagery.raster import Raster

# A Sentinel-2 product, at whichever level it was unpacked, or a flat folder.
BAND_FILE_PATTERNS = ("GRANULE/*/IMG_DATA/**/*", "IMG_DATA/**/*", "R[126]0m/*", "*")


class Container(Protocol):
    @property
    def path(self) -> Path: ...

    def band_candidates(self) -> list[PurePosixPath]:
        """The files that may be bands."""

    def open(self, member: PurePosixPath) -> Raster: ...

    def metadata(self, pattern: str) -> tuple[str, str] | None:
        """The name and the text of the first file that matches."""


@dataclass(frozen=True)
class Folder:
    path: Path

    def band_candidates(self) -> list[PurePosixPath]:
        files = [file for pattern in BAND_FILE_PATTERNS for file in self.path.glob(pattern)]
        return [PurePosixPath(file.relative_to(self.path).as_posix()) for file in files]

    def open(self, member: PurePosixPath) -> Raster:
        return open_location(str(self.path / member))

    def metadata(self, pattern: str) -> tuple[str, str] | None:
        products_above = [parent for parent in self.path.resolve().parents if parent.suffix == ".SAFE"]
        for place in (self.path, *products_above):
            for file in sorted(place.glob(pattern)):
                return file.name, file.read_text(errors="replace")
        return None


class Packed(Archive):
    """A product as it is downloaded."""

    def band_candidates(self) -> list[PurePosixPath]:
        # Sentinel-2's masks are named after its bands too.
        return [member for member in self.members if "IMG_DATA" in member.parts] or self.members

    def open(self, member: PurePosixPath) -> Raster:
        return FileRaster(self.location_of(member), str(self.path / member), archive=self)

    def metadata(self, pattern: str) -> tuple[str, str] | None:
        for member in self.members:
            if member.match(pattern):
                return member.name, self.read(member).decode(errors="replace")
        return None
