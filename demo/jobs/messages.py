"""Messages between the server and the viewer. Images are embedded in them, so they leave no files."""

import base64
import hashlib
import io
import json
import logging
from typing import Any, TypedDict

from PIL import Image, ImageOps

from layoutdiff.errors import LayoutDiffError, get_first_line
from layoutdiff.io.png import METADATA_KEY, encode_png

THUMBNAIL_SIDE = 128


class ViewerImage(TypedDict):
    id: str  # a digest of the PNG
    src: str  # a data URL, as is `thumbnail`
    thumbnail: str
    size: tuple[int, int]
    metadata: dict[str, Any]  # its objects; for a generated image also the seed, model and settings


class ViewerUpdate(TypedDict, total=False):
    status_message: str
    is_error: bool
    progress: float  # present while the job runs
    preview: str
    images: list[ViewerImage]
    strip: str
    attention: str
    layout: dict[str, Any]  # of an opened layout file: its objects and size
    proposed_objects: list[dict[str, Any]]  # for the photo of the preceding update
    model: dict[str, Any]  # the description of a model that has been loaded


def encode_data_url(image: Image.Image) -> str:
    return "data:image/png;base64," + base64.b64encode(encode_png(image)).decode()


def decode_data_url(url: str) -> bytes:
    return base64.b64decode(url.partition(",")[2])


def encode_jpeg_url(image: Image.Image) -> str:
    """Several previews are sent per second, and JPEG encodes 40 times faster than PNG."""
    image.save(buffer := io.BytesIO(), "JPEG", quality=90, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def encode_viewer_image(image: Image.Image, metadata: dict[str, Any] | None = None) -> ViewerImage:
    """`metadata` defaults to that of a generated image."""
    src = encode_data_url(image)
    return {
        "id": hashlib.sha256(src.encode()).hexdigest(),
        "src": src,
        "thumbnail": encode_jpeg_url(ImageOps.fit(image, (THUMBNAIL_SIDE, THUMBNAIL_SIDE))),
        "size": image.size,
        "metadata": metadata or json.loads(image.info[METADATA_KEY]),
    }


def make_progress_update(previews: list[Image.Image], status_message: str, progress: float) -> ViewerUpdate:
    update: ViewerUpdate = {"status_message": status_message, "progress": progress}
    return update | {"preview": encode_jpeg_url(previews[0])} if previews else update


def report_error(error: Exception) -> ViewerUpdate:
    """The update that shows `error`. An unexpected error is also logged with its traceback."""
    if isinstance(error, LayoutDiffError | OSError):
        return {"status_message": str(error), "is_error": True}
    logging.getLogger(__name__).error("The request failed", exc_info=error)
    return {"status_message": f"{type(error).__name__}: {get_first_line(error)}", "is_error": True}
