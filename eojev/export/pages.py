"""What the HTML pages share. Each is one file that needs no network."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from eojev.core.files import write_text

LARGEST_LOSSLESS = 128 * 128
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("eojev"), autoescape=True, trim_blocks=True)


def write_page(template: str, path: Path, **values: Any) -> None:
    write_text(path, _TEMPLATES.get_template(template).render(values))


def image_url(image: Image.Image, longest_side: int) -> str:
    small = image.copy()
    small.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    # JPEG's blocks would show once a small chip is enlarged.
    kind = "png" if small.width * small.height <= LARGEST_LOSSLESS else "jpeg"
    file = io.BytesIO()
    small.save(file, kind, quality=88)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
