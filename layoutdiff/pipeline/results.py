"""What the pipeline returns, and the metadata that its images carry."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Any

from PIL import Image

from layoutdiff.config import Sampling
from layoutdiff.io.png import METADATA_KEY
from layoutdiff.layout import Layout


@dataclass(frozen=True)
class Result:
    images: list[Image.Image]
    seeds: list[int]
    progress: float = 1.0  # below 1, the images are previews, if there are any
    decoding: bool = False  # the final decoder runs next


type ProgressCallback = Callable[[float], object]  # receives the completed fraction; raising cancels the job


def get_final_result(results: Iterable[Result], progress: ProgressCallback | None = None) -> Result:
    for result in results:
        if progress:
            progress(result.progress)
    return result


def attach_metadata(
    image: Image.Image,
    layout: Layout,
    seed: int,
    model: str,
    sampling: Sampling,
    decoder: str | None,
    is_edit: bool,
    **fields: Any,
) -> None:
    """Record how to reproduce `image` in its `info`, which `save_png` stores."""
    metadata = {"objects": layout.to_list(), "seed": seed, "model": model, "edited": is_edit}
    metadata |= {"draft": decoder == "small", "decoder": decoder}
    image.info[METADATA_KEY] = json.dumps(metadata | asdict(sampling) | fields)
