"""LayoutDiffusion (Zheng et al., CVPR 2023): images from labelled boxes."""

from typing import TYPE_CHECKING, Any

from layoutdiff.errors import InputError, LayoutDiffError
from layoutdiff.io.png import save_png
from layoutdiff.layout import Layout, LayoutObject

if TYPE_CHECKING:
    from layoutdiff.perception.labeller import Labeller
    from layoutdiff.pipeline import LayoutDiffusionPipeline

__all__ = [
    "InputError",
    "Labeller",
    "Layout",
    "LayoutDiffError",
    "LayoutDiffusionPipeline",
    "LayoutObject",
    "save_png",
]


def __getattr__(name: str) -> Any:
    # Importing torch takes a second, which `--help` and a bad layout should not wait for.
    if name == "LayoutDiffusionPipeline":
        from layoutdiff.pipeline import LayoutDiffusionPipeline

        return LayoutDiffusionPipeline
    if name == "Labeller":
        from layoutdiff.perception.labeller import Labeller

        return Labeller
    raise AttributeError(f"module 'layoutdiff' has no attribute {name!r}")
