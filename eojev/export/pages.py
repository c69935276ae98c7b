"""What the HTML pages share. Each is one file that needs no network."""

import base64
import io
import re
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from eojev.core.outputs import write_output

LARGEST_LOSSLESS = 128 * 128
LONGEST_START = 1000
_LOADER = jinja2.PackageLoader("eojev")
_TEMPLATES = jinja2.Environment(loader=_LOADER, autoescape=True, trim_blocks=True)


def render_page(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values, verbatim=_verbatim, modules=_modules)


def write_html(path: Path, page: str) -> None:
    write_output(path, page.encode(), _start_alike)


def write_page(template: str, path: Path, **values: Any) -> None:
    write_html(path, render_page(template, **values))


def _verbatim(name: str) -> str:
    """A bundled library, whose braces are not Jinja's."""
    source, _, _ = _LOADER.get_source(_TEMPLATES, name)
    return source


def _modules(*names: str) -> str:
    """JavaScript modules as one, for a page that cannot fetch any. Each must follow those that it imports."""
    return "\n".join(re.sub(r"(?m)^import .*;\r?\n", "", _verbatim(name)) for name in names)


def _start_alike(one: Path, other: Path) -> bool:
    """A page of ours holds nobody's work, and is known by the lines above its title."""
    with one.open("rb") as file:
        start, title, _ = file.read(LONGEST_START).partition(b"<title>")
    return bool(title) and b"Content-Security-Policy" in start and other.read_bytes().startswith(start + title)


def image_url(image: Image.Image, longest_side: int) -> str:
    small = image.copy()
    small.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    if small.width * small.height <= LARGEST_LOSSLESS:  # JPEG's blocks would show once a small chip is enlarged.
        return data_url(small, "png")
    if small.has_transparency_data and np.asarray(small.getchannel("A")).min() < 255:
        return data_url(small, "webp")
    return data_url(small.convert("RGB"), "jpeg")


def data_url(image: Image.Image, kind: str) -> str:
    file = io.BytesIO()
    image.save(file, kind, quality=88)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
