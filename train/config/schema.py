"""Every key of a training run. The defaults are the paper's, for COCO at 256 px."""

import math
from dataclasses import asdict, field
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict, get_type_hints

from pydantic import Field

from layoutdiff.config import MAX_SEED, Architecture, Sampling
from layoutdiff.config.validation import config_dataclass

if TYPE_CHECKING:
    ArchitectureOverrides = dict[str, Any]
    SamplingOverrides = dict[str, Any]
else:  # any subset of the class's fields, each validated by its own annotation
    ArchitectureOverrides, SamplingOverrides = (
        TypedDict(f"{cls.__name__}Overrides", get_type_hints(cls, include_extras=True), total=False)
        for cls in (Architecture, Sampling)
    )

Count = Annotated[int, Field(ge=0, le=10**9)]
PositiveCount = Annotated[int, Field(ge=1, le=10**9)]
Fraction = Annotated[float, Field(ge=0, le=1)]
LossWeight = Annotated[float, Field(ge=0, le=100)]
Seed = Annotated[int, Field(ge=0, le=MAX_SEED)]
LearningRate = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Norm = Annotated[float, Field(gt=0)]
Precision = Literal["float32", "bfloat16", "float16"]
Phase = Literal["denoising", "perceptual", "distillation", "decoder"]  # in the order in which they run

# A run that resumes with other values of these is still the same run.
MUTABLE_KEYS = (
    *("data", "out", "steps", "distillation_steps", "decoder_steps", "sampling", "guide", "offer"),
    *(
        "micro_batch",
        "precision",
        "compile",
        "cuda_graphs",
        "checkpointing",
        "workers",
        "save_every",
        "sample_every",
        "save_precision",
    ),
)


def _describe(default: Any, description: str) -> Any:
    return field(default=default, metadata={"help": description})


@config_dataclass
class TrainConfig:
    data: str = _describe("", "the data set's directory")
    out: str = _describe("", "the run's directory, which is also the model (default: runs/PRESET)")
    steps: PositiveCount = _describe(1_150_000, "optimizer steps; raise it to continue a finished run")
    distillation_steps: Count = _describe(0, "further steps, which distil guidance into the network")
    decoder_steps: Count = _describe(0, "further steps, which train the model's own decoder")
    seed: Seed = _describe(0, "determines the initial weights, the order of the data, and the noise")

    network: str = _describe("coco-256", "the network to train from scratch")
    init: str = _describe("", "a model to fine-tune instead; it replaces network")
    architecture: ArchitectureOverrides = field(default_factory=dict)
    sampling: SamplingOverrides = field(default_factory=dict)
    guide: str = _describe("", "a weaker model of the same classes, to save inside this one")
    offer: tuple[str, ...] = _describe((), "the classes that the page lists, if not all")

    protocol: str = _describe("", "the data's format, if it is not to be detected")
    classes: tuple[str, ...] = _describe((), "use only the images that have no other class")
    max_images: Count = _describe(0, "train on this many evenly spaced images; 0 is all of them")
    views: Count = _describe(0, "fixed views per image, with cached latents; 0 draws a new view each time")
    sample_posterior: bool = _describe(False, "sample latents from the autoencoder's posterior, not its mean")
    balance: Fraction = _describe(
        0.0, "repeat images of classes that occur in less than this fraction of images"
    )
    subject_weighting: bool = _describe(False, "draw color images with a large subject more often")
    augment_layouts: bool = _describe(False, "jitter boxes and aspect ratios, and omit some stuff")
    gentle_crops: bool = _describe(False, "for small images: crop little, and resize sharply")
    zoom: tuple[str, ...] = _describe(
        (), "classes whose images get extra views, each cropped around one object"
    )
    zoom_views: Count = _describe(0, "the number of those extra views")

    batch_size: PositiveCount = _describe(32, "examples per step, over all processes")
    micro_batch: Count = _describe(0, "examples per forward pass in one process; 0 is its whole share")
    optimizer: Literal["adamw", "muon"] = _describe("adamw", "adamw, or muon for the blocks' matrices")
    learning_rate: LearningRate = _describe(1e-5, "the rate between warm-up and decay")
    warmup_steps: Count = _describe(0, "steps over which the rate rises from 0")
    decay_fraction: Fraction = _describe(0.0, "the final fraction of the run, over which the rate falls to 0")
    weight_decay: Fraction = _describe(0.0, "decoupled weight decay of the blocks' matrices")
    adam_beta2: Annotated[float, Field(ge=0, lt=1)] = _describe(0.999, "decay of AdamW's second moments")
    max_gradient_norm: Norm = _describe(math.inf, "gradients are clipped to this norm")
    dropout: Fraction = _describe(0.0, "dropout in the residual blocks")
    condition_dropout: Fraction = _describe(0.2, "the probability of replacing the layout with the empty one")
    uniform_times: Fraction = _describe(0.0, "the fraction of a flow's times that are not logit-normal")
    alignment: LossWeight = _describe(
        0.0, "weight of a loss that aligns the network's features with DINOv2's"
    )
    projector: Literal["mlp", "conv"] = _describe("mlp", "the layers between the network and that loss")
    perceptual: LossWeight = _describe(0.0, "weight of a loss on DINOv2's features of the denoised image")
    perceptual_fraction: Fraction = _describe(1.0, "the final fraction of the steps that has that loss")
    critic: bool = _describe(False, "add crops of things, a classifier and discriminators to that loss")
    box_weighting: Fraction = _describe(
        0.0, "a cell's loss is weighted by its box's area to minus this power"
    )
    ema: Fraction = _describe(
        0.9999, "decay of the moving average of the weights, which is saved as the model"
    )

    precision: Literal["", Precision] = _describe(
        "", "float32, bfloat16 or float16, if not the hardware's best"
    )
    compile: bool = _describe(False, "minutes to start, then faster steps on a GPU")
    cuda_graphs: bool = _describe(False, "replay steps as CUDA graphs, on one GPU; compile implies it")
    checkpointing: bool = _describe(False, "recompute activations, to save memory")
    workers: Count = _describe(4, "data loading processes per training process")
    save_every: PositiveCount = _describe(10_000, "steps between checkpoints and validation losses")
    sample_every: Count = _describe(10_000, "steps between sample grids; 0 disables them")
    save_precision: Literal[Precision, "int8"] = _describe("float32", "the precision of the saved model")

    explicit_keys: frozenset[str] = frozenset()  # those that the command line or a file set; not a key itself

    @property
    def decoder_start(self) -> int:
        """The number of steps that train the network."""
        return self.steps + self.distillation_steps

    @property
    def total_steps(self) -> int:
        return self.decoder_start + self.decoder_steps

    def get_phase(self, step: int) -> Phase:
        """Of the update after `step` finished ones."""
        if self.decoder_steps and step >= self.decoder_start:
            return "decoder"
        if self.distillation_steps and step >= self.steps:
            return "distillation"
        is_perceptual = self.perceptual and step >= round((1 - self.perceptual_fraction) * self.steps)
        return "perceptual" if is_perceptual else "denoising"

    @property
    def effective_warmup_steps(self) -> int:
        """A preset's warm-up takes at most half of a shortened run."""
        if "warmup_steps" in self.explicit_keys:
            return self.warmup_steps
        return min(self.warmup_steps, self.steps // 2)

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "explicit_keys"}
