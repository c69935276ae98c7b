"""What the HTML pages share. Each is one file that needs no network."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from eojev.errors import InputError
from eojev.files import write_text
from eojev.jobs.manifest import Manifest
from eojev.sources import Source, SourceSpec, open_source

LARGEST_LOSSLESS = 128 * 128
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("eojev"), autoescape=True, trim_blocks=True)


def write_page(template: str, path: Path, **values: Any) -> None:
    write_text(path, _TEMPLATES.get_template(template).render(values))


def image_url(image: Image.Image, longest_side: int) -> str:
    small, file = image.copy(), io.BytesIO()
    small.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    # JPEG's blocks would show once a small chip is enlarged.
    kind = "png" if small.width * small.height <= LARGEST_LOSSLESS else "jpeg"
    small.save(file, kind, quality=88)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def reopen_source(manifest: Manifest, moved_to: Any = None) -> Source:
    """The imagery of a run, which must be unchanged."""
    spec = manifest.source
    if moved_to:
        spec = spec.model_copy(update=SourceSpec.parse(moved_to).model_dump(include={"locations", "names"}))
    source = open_source(spec, manifest.task())
    if differences := list(manifest.source_differences(Manifest.of(source))):
        raise InputError(f"the imagery is not that of the run: {differences[0]}")
    return source
