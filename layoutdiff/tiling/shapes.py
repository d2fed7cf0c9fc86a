"""The canvases on which an image of a given size is generated, and their cost."""

from collections.abc import Sequence

from layoutdiff.config import ModelConfig
from layoutdiff.layout import Size
from layoutdiff.tiling.windows import Shape, list_windows

MIN_IMAGE_SIDE, MAX_IMAGE_SIDE = 64, 2048
TILE_OVERLAP, DETAIL_OVERLAP = 1 / 2, 1 / 4  # a detail pass changes less, so its tiles agree more
DETAIL_STEP_FRACTION = 0.4
MAX_RESIZE_FACTOR = 1.25  # a larger enlargement gets a detail pass
MAX_DETAIL_FACTOR = 2  # at 8, the tiles of a large object each generated a copy of it
DECODING_COST = 0.1  # relative to sampling; it only apportions the progress


def get_base_shape(config: ModelConfig, size: Size) -> Shape:
    """The canvas with the proportions of `size` whose shorter side is one tile."""
    width, height = (round(config.architecture.side * length / min(size)) for length in size)
    return height, width


def get_detail_shape(config: ModelConfig, shape: Sequence[int], size: Size) -> Shape | None:
    """The canvas of the detail pass from `shape` towards the resolution of `size`, if it needs one."""
    side = config.architecture.side
    columns, rows = (length * side / config.image_size for length in size)
    factor = max(rows / shape[0], columns / shape[1])
    if factor <= MAX_RESIZE_FACTOR:
        return None
    scale = min(MAX_DETAIL_FACTOR / factor, 1)
    return max(round(rows * scale), side), max(round(columns * scale), side)


def estimate_stage_costs(config: ModelConfig, shape: Shape, size: Size) -> list[float]:
    """Of the base pass, the detail pass and decoding, in images of the model's size."""
    side = config.architecture.side
    base = len(list_windows(shape, side, TILE_OVERLAP))
    detail_shape = get_detail_shape(config, shape, size)
    detail = (
        DETAIL_STEP_FRACTION * len(list_windows(detail_shape, side, DETAIL_OVERLAP)) if detail_shape else 0
    )
    return [base, detail, DECODING_COST * (base + detail)]
