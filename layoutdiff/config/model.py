"""A model's configuration, and its stored form."""

from dataclasses import asdict
from typing import Annotated, Any

from pydantic import StringConstraints

from layoutdiff.config.architecture import Architecture, DecoderArchitecture
from layoutdiff.config.sampling import Sampling
from layoutdiff.config.validation import config_dataclass
from layoutdiff.errors import InputError, make_unknown_name_error
from layoutdiff.layout import Layout
from layoutdiff.layout.vocabulary import Vocabulary

FORMAT_VERSION = 2  # version 1 is a subset: every field added since is off by default
SD_VAE = "stabilityai/sd-vae-ft-ema"
AUTOENCODER_STRIDE = 8
PREDICTIONS = ("noise", "velocity")

ColorName = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1)]


@config_dataclass
class ModelConfig:
    architecture: Architecture
    vocabulary: Vocabulary
    prediction: str = "noise"  # as in the paper, or "velocity" for rectified flow
    autoencoder: str | None = None  # a Hub id or a directory, for a latent model
    sampling: Sampling = Sampling()
    offered: tuple[str, ...] = ()  # the classes that it generates well, if not its whole vocabulary
    guide: Architecture | None = None  # of a second, weaker network, for autoguidance
    colors: tuple[ColorName, ...] = ()  # the valid values of an object's `color`; ids count from 1
    decoder: DecoderArchitecture | None = None  # of the model's own decoder, the default for final images

    def __post_init__(self) -> None:
        a = self.architecture
        if self.prediction not in PREDICTIONS:
            raise make_unknown_name_error("prediction", self.prediction, PREDICTIONS)
        if self.prediction == "velocity" and (a.learned_variance or a.noise_skip):
            raise InputError("learned_variance and noise_skip require prediction='noise', not 'velocity'")
        if a.channels != (4 if self.autoencoder else 3):
            raise InputError(f"channels must be 3 for pixels and 4 with an autoencoder, not {a.channels}")
        if self.decoder and not self.autoencoder:
            raise InputError("decoder requires a latent model, but autoencoder is not set")
        for name in ("side", "channels", "max_objects", "aspect_ratio"):
            if self.guide and (value := getattr(self.guide, name)) != getattr(a, name):
                raise InputError(f"guide.{name} must equal the model's {getattr(a, name)}, not {value}")
        if self.guide and a.guidance_input:  # autoguidance needs the unguided prediction too
            raise InputError("a model with guidance_input cannot have a guide")
        if len(set(self.colors)) < len(self.colors):
            raise InputError(f"colors must be distinct, not {list(self.colors)}")
        for label in self.offered:
            if not self.vocabulary.find_id(label):
                raise make_unknown_name_error("class to offer", label, self.vocabulary.labels)

    @property
    def labels(self) -> list[str]:
        """The classes to list in a user interface."""
        return sorted(self.offered) or self.vocabulary.labels

    @property
    def image_size(self) -> int:
        return self.architecture.side * (AUTOENCODER_STRIDE if self.autoencoder else 1)

    def validate_layout(self, source: Any) -> Layout:
        """`source` as a Layout. Raises InputError unless this model supports all of it."""
        layout = source if isinstance(source, Layout) else Layout(source)
        if len(layout) > (limit := self.architecture.max_objects):
            raise InputError(f"the layout has {len(layout)} objects; this model takes at most {limit}")
        self.validate_objects(layout)
        return layout

    def validate_objects(self, layout: Layout) -> None:
        """Raises InputError for a label or a color that this model does not have."""
        self.vocabulary.get_ids(layout)
        self.get_color_ids(layout)

    def get_color_ids(self, layout: Layout) -> list[int]:
        """One id per object; 0 for an object without a color."""
        names = (None, *self.colors)
        for number, item in enumerate(layout, start=1):
            if item.color not in names:
                problem = f"unknown color {item.color!r}; this model has {', '.join(self.colors)}"
                if not self.colors:
                    problem = f"color {item.color!r} is not supported: this model has no colors"
                raise InputError(f"object {number} ({item.label}): {problem}")
        return [names.index(item.color) for item in layout]

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION} | asdict(self) | {"vocabulary": self.vocabulary.names}

    @classmethod
    def from_dict(cls, document: Any) -> "ModelConfig":
        if not isinstance(document, dict) or "format_version" not in document:
            raise InputError("not a layoutdiff config: format_version is missing")
        fields = dict(document)
        if (version := fields.pop("format_version")) not in range(1, FORMAT_VERSION + 1):
            raise InputError(f"format_version={version!r} needs a newer layoutdiff")
        for key in ("vocabulary", "prediction", "autoencoder"):  # a default would be a guess
            if key not in fields:
                raise InputError(f"{key} is missing")
        names = fields["vocabulary"]
        if not isinstance(names, list | tuple) or not all(isinstance(name, str | None) for name in names):
            raise InputError("vocabulary must be a list of class names, with null for an unused id")
        fields["vocabulary"] = Vocabulary(names)
        return cls(**fields)
