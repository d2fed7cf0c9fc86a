"""The settings that determine a synthetic set. Importing them does not import torch."""

from typing import Annotated, Literal

from pydantic import Field

from layoutdiff.config import MAX_SEED
from layoutdiff.config.validation import Integer, Number, config_dataclass
from layoutdiff.errors import InputError

Format = Literal["yolo", "coco"]
Mode = Literal["scene", "inpaint"]

MAX_COUNT = 1_000_000  # file names have six digits
DEFAULT_ATTEMPTS, MAX_ATTEMPTS = 20, 10_000  # layouts per image


@config_dataclass
class SynthesisSettings:
    format: Format = "yolo"
    mode: Mode = "scene"
    seed: Annotated[Integer, Field(ge=0, le=MAX_SEED)] = 0
    # The minimum ratio of a label's probability to that of the likeliest class. 0 disables the verifier.
    threshold: Annotated[Number, Field(ge=0, le=1)] = 0.5
    detail: bool = False  # enlarge a scene with a tiled pass of the network, not by resampling alone
    include_real: bool = False

    def __post_init__(self) -> None:
        if self.detail and self.mode != "scene":
            raise InputError(f"--detail applies to --mode scene, not to --mode {self.mode}")
