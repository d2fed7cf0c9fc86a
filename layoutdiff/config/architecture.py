"""The shapes of the networks."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from layoutdiff.config.validation import Integer, config_dataclass
from layoutdiff.errors import InputError

GROUPS = 32  # of every group norm
MAX_OBJECTS = 100

Size = Annotated[Integer, Field(ge=1, le=4096)]
Count = Annotated[Integer, Field(ge=1, le=100)]


@config_dataclass
class Architecture:
    """The UNet. The default sizes are those of the paper's 256 px COCO model."""

    side: Size = 256  # of the network's input: pixels, or latents
    channels: Size = 3
    width: Size = 256  # W
    # Each level's width, in units of W.
    multipliers: Annotated[tuple[Size, ...], Field(min_length=1, max_length=100)] = (1, 1, 2, 2, 4, 4)
    blocks: Count = 2  # residual blocks per level on the way down; one more on the way up
    attention_sides: tuple[Size, ...] = (32, 16, 8)
    head_width: Size = 64  # h
    layout_width: Size = 256  # D
    fusion_layers: Annotated[Integer, Field(ge=0, le=100)] = 6  # 0 is the paper's ablation without the LFM
    object_aware: bool = True  # False is its ablation with plain cross-attention
    max_objects: Annotated[Integer, Field(ge=1, le=MAX_OBJECTS)] = 8
    learned_variance: bool = True
    noise_skip: bool = False  # not in the paper; see diffusion/noise_skip.py
    mask_padding: bool = False  # OaCA ignores padding slots, as in the authors' pixel models
    inpainting: bool = False  # not in the paper: a second stem reads the known region of an edit
    box_map: bool = False  # not in the paper; see model/box_map.py
    aspect_ratio: bool = False  # not in the paper: slot 0's box encodes the image's aspect ratio
    guidance_input: bool = False  # not in the paper: guidance is distilled, and its scale is an input

    def __post_init__(self) -> None:
        for name, divisor in [("width", GROUPS), ("layout_width", GROUPS), ("width", self.head_width)]:
            if (value := getattr(self, name)) % divisor:
                reason = "the norms' group count" if divisor == GROUPS else "head_width"
                raise InputError(f"{name} must be a multiple of {divisor} ({reason}), not {value}")
        if self.side % 2 ** (len(self.multipliers) - 1):
            raise InputError(f"side={self.side} cannot be halved for {len(self.multipliers)} levels")


@config_dataclass
class DecoderArchitecture:
    """A `SmallDecoder`'s three levels. The defaults are those of the built-in one."""

    widths: tuple[Size, Size, Size] = (128, 64, 32)
    blocks: tuple[Count, Count, Count] = (2, 3, 2)


def _make_small(large: Architecture) -> Architecture:
    return replace(large, width=128, head_width=32, layout_width=128, fusion_layers=4)


_256 = Architecture(mask_padding=True)
_128 = replace(_256, side=128, multipliers=(1, 1, 2, 3, 4))
PAPER_ARCHITECTURES = {
    "coco-256": _256,
    "coco-256-small": _make_small(_256),
    "coco-128": _128,
    "coco-128-small": _make_small(_128),
    # The authors removed the padding mask before they added this network.
    "coco-256-latent": Architecture(side=32, channels=4, multipliers=(1, 2, 4), head_width=32),
    "vg-256": replace(_256, max_objects=10),
    "vg-128": replace(_128, max_objects=10),
}
