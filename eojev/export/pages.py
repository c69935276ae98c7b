"""What the HTML pages share. Each is one file that needs no network."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from eojev.core.outputs import write_output

LARGEST_LOSSLESS = 128 * 128
LONGEST_START = 1000
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("eojev"), autoescape=True, trim_blocks=True)


def write_page(template: str, path: Path, **values: Any) -> None:
    write_output(path, _TEMPLATES.get_template(template).render(values).encode(), _start_alike)


def _start_alike(one: Path, other: Path) -> bool:
    """A page of ours holds nobody's work, and is known by the lines above its title."""
    with one.open("rb") as file:
        start, title, _ = file.read(LONGEST_START).partition(b"<title>")
    return bool(title) and b"Content-Security-Policy" in start and other.read_bytes().startswith(start + title)


def image_url(image: Image.Image, longest_side: int) -> str:
    small = image.copy()
    small.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    # JPEG's blocks would show once a small chip is enlarged.
    kind = "png" if small.width * small.height <= LARGEST_LOSSLESS else "jpeg"
    file = io.BytesIO()
    small.save(file, kind, quality=88)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
