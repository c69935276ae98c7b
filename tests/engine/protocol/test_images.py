import base64
import io
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

from d3_runtime import ImageError, NotEightBitError, read_image, without_secrets
from tests.engine.cases import picture


def png(width, height, bits, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def test_every_form_gives_the_same_pixels(tmp_path, serve):
    image, path = picture(40, 30), tmp_path / "a.png"
    image.save(path)
    pixels, data = np.array(image), path.read_bytes()
    forms = [path, str(path), f"{serve(tmp_path)}/a.png", data, image, image.convert("RGBA"), pixels]
    forms += [f"data:image/png;base64,{base64.b64encode(data).decode()}", torch.tensor(pixels).permute(2, 0, 1)]
    for form in forms:
        assert np.array_equal(read_image(form), pixels)


def test_exif_rotation_is_applied():
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    picture(40, 30).save(file, "JPEG", exif=exif)
    assert read_image(file.getvalue()).size == (30, 40)


def test_deep_pixels_are_refused_not_clipped():
    colour = png(2, 2, 16, (b"\0" + b"\x03\xe8" * 6) * 2)
    grey = Image.fromarray(np.full((4, 4), 1000, np.uint16))
    for source in (colour, Image.open(io.BytesIO(colour)), grey, np.zeros((4, 4, 3), np.float32)):
        with pytest.raises(NotEightBitError, match="must be rendered"):
            read_image(source)


def test_unreadable_images_are_named(tmp_path, serve):
    picture(200, 200).save(tmp_path / "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:5000])
    (tmp_path / "text.png").write_text("hello")
    for source, message in [
        (tmp_path / "cut.png", "cut.png.*truncated"),
        (tmp_path / "text.png", "text.png is not an 8-bit image"),
        (tmp_path / "absent.png", "absent.png: No such file"),
        (f"{serve(tmp_path)}/absent.png?token=secret", r"absent.png: the server answered 404$"),
        ("data:image/png;base64,a", "the data URL"),
        (png(20_000, 20_000, 8, b""), "pixels"),
        (7, "not int"),
    ]:
        with pytest.raises(ImageError, match=message):
            read_image(source)


def test_tokens_are_cut_from_messages():
    message = "cannot open 'https://me:pw@host/a.tif?SECRET': a.tif?sig=SECRET&x=1: failed. Is it there?"
    assert without_secrets(message) == "cannot open 'https://host/a.tif': a.tif failed. Is it there?"
