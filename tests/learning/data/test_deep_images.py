"""Colour images of 16 bits, which Pillow cannot write, and reads only to 8."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from rescind_core.errors import InputError
from rescind_learning.data.encoding import Encoder
from rescind_learning.data.sources import read_source
from rescind_learning.spec.data_spec import Data

COLOURS = np.random.default_rng(0).integers(4096, size=(4, 6, 3)).astype(np.uint16)


def png(pixels):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = struct.pack(">IIBBBBB", 6, 4, 16, {2: 4, 3: 2, 4: 6}[pixels.shape[2]], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def tiff(pixels, order="<", *, deflated=False, planes=1):
    body = pixels.astype(f"{order}u2").tobytes()
    body = zlib.compress(body) if deflated else body
    tags = {256: 6, 257: 4, 258: 16, 259: 8 if deflated else 1, 262: 2, 273: 122, 277: 3}
    tags |= {279: len(body), 284: planes}
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, n, 0) for tag, n in tags.items())
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    return start + entries + bytes(4) + body


def read(folder, content, brightest, channels=3):
    if content:
        (folder / "image").write_bytes(content)
    (folder / "manifest.csv").write_text("file\nimage\n")
    image = {"shape": [channels, 4, 6], "range": [0, brightest]}
    data = Data(image=image, label={"classes": [0, 1]})
    return Encoder(read_source(folder, data), data).inputs()[0].transpose(1, 2, 0)


@pytest.mark.parametrize(
    "content",
    [
        png(COLOURS),
        png(np.dstack([COLOURS, np.full((4, 6), 65535)])),
        tiff(COLOURS),
        tiff(COLOURS, ">"),
        tiff(COLOURS, ">", deflated=True),
    ],
    ids=range(5),
)
def test_all_16_bits_are_read_in_colour_and_in_grey(tmp_path, content):
    assert read(tmp_path, content, 4095) == pytest.approx(COLOURS / 4095, abs=1e-6)
    grey = COLOURS @ [0.299, 0.587, 0.114] / 4095
    assert read(tmp_path, content, 4095, channels=1)[..., 0] == pytest.approx(grey, abs=1e-6)


def test_in_the_default_range_it_is_read_as_a_viewer_shows_it(tmp_path):
    assert read(tmp_path, png(16 * COLOURS), 255) == pytest.approx(COLOURS // 16 / 255)


@pytest.mark.parametrize(
    ("content", "brightest", "cause"),
    [
        (png(COLOURS), 255, "over 8 bits"),
        (png(COLOURS[..., :2]), 4095, "only plain grey, RGB and RGBA"),
        (tiff(COLOURS, deflated=True, planes=2), 4095, "separate planes"),
        (None, 65535, "has 8 bits a pixel"),
    ],
    ids=range(4),
)
def test_an_image_that_would_turn_black_is_named(tmp_path, content, brightest, cause):
    Image.fromarray((COLOURS // 16).astype(np.uint8)).save(tmp_path / "image", "PNG")
    with pytest.raises(InputError, match=f"line 2.*{cause}"):
        read(tmp_path, content, brightest)
