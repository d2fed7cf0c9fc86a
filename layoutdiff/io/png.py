"""PNG output. A generated image carries its layout and settings as JSON in a text chunk."""

import io
import json
import zlib
from pathlib import Path
from typing import Any

from PIL import Image, PngImagePlugin

from layoutdiff.errors import InputError
from layoutdiff.io.files import write_bytes
from layoutdiff.io.images import open_image
from layoutdiff.io.parsing import MAX_BYTES

METADATA_KEY = "layoutdiff"  # the text chunk's keyword, and the key in `Image.info`


def encode_png(image: Image.Image, xmp: str | None = None) -> bytes:
    """Unlike `image.save`, this keeps a generated image's metadata."""
    chunks, buffer = PngImagePlugin.PngInfo(), io.BytesIO()
    if METADATA_KEY in image.info:
        chunks.add_text(METADATA_KEY, image.info[METADATA_KEY])
    if xmp:
        chunks.add_itxt("XML:com.adobe.xmp", xmp)
    # Photos have few repeated strings, and the search for them takes most of the time.
    image.save(buffer, "PNG", pnginfo=chunks, compress_type=zlib.Z_RLE)
    return buffer.getvalue()


def save_png(image: Image.Image, path: str | Path) -> None:
    write_bytes(Path(path), encode_png(image))


def has_metadata(path: Path) -> bool:
    with open_image(path) as image:
        return METADATA_KEY in image.info


def read_metadata(path: Path) -> dict[str, Any]:
    """The objects, seed, model and settings that `save_png` stored."""
    with open_image(path) as image:
        text = image.info.get(METADATA_KEY, "")
    try:
        return dict(json.loads(text[:MAX_BYTES]))
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{path.name} contains no layout; layoutdiff did not save it") from None
