"""Zip and tar files, which GDAL reads without unpacking them."""

import tarfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from eojev.core.errors import InputError

ARCHIVE_ENDINGS = (".zip", ".kmz", ".tar", ".tar.gz", ".tgz")
LARGEST_SIDE_FILE = 16 * 2**20
_DAMAGE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error)


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVE_ENDINGS) and path.is_file()


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_zip = path.suffix.lower() in (".zip", ".kmz")
        try:
            self._names = {PurePosixPath(name): name for name in self._file_names()}
        except _DAMAGE as error:
            raise InputError(f"cannot read {path}; is its download complete? ({error})") from None
        # macOS adds a hidden twin of every file.
        self.members = sorted(member for member in self._names if not member.name.startswith("."))

    def location_of(self, member: PurePosixPath) -> str:
        """As GDAL names it."""
        return f"/{'vsizip' if self._is_zip else 'vsitar'}/{self.path.absolute().as_posix()}/{member}"

    def read(self, member: PurePosixPath) -> bytes:
        """A small file, such as of metadata."""
        try:
            if self._is_zip:
                with zipfile.ZipFile(self.path) as zipped, zipped.open(self._names[member]) as file:
                    return file.read(LARGEST_SIDE_FILE)
            with tarfile.open(self.path) as tarred:
                unpacked = tarred.extractfile(self._names[member])
                return unpacked.read(LARGEST_SIDE_FILE) if unpacked else b""
        except _DAMAGE as error:
            raise InputError(f"cannot read {member} in {self.path}: {error}") from None

    def _file_names(self) -> list[str]:
        if self._is_zip:
            with zipfile.ZipFile(self.path) as zipped:
                return [entry.filename for entry in zipped.infolist() if not entry.is_dir()]
        with tarfile.open(self.path) as tarred:
            return [entry.name for entry in tarred if entry.isfile()]
