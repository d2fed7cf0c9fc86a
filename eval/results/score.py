"""One metric's result."""

from dataclasses import dataclass, field
from typing import Any

from eval.results.samples import Samples

# The entries of a score's method that count what was measured.
SAMPLE_SIZE_KEYS = ("generated", "real", "generated_crops", "real_crops", "pairs", "things", "boxes")
SMALL_SAMPLE_SIZE = 100  # below this, a value is shown with two significant digits
# By standard name, which a score from other weights or settings does not have: where better values lie.
DIRECTIONS = {
    **dict.fromkeys(["FID", "SceneFID", "FD-DINOv2", "FD-ResNet", "Kernel distance"], "↓"),
    **dict.fromkeys(["Loss", "Loss change (%)"], "↓"),
    **dict.fromkeys(["IS", "DS", "CAS", "YOLOScore", "Box AP (DETR)", "Region accuracy"], "↑"),
}

type Interval = list[float]  # the lower and upper bound of a 95% confidence interval


@dataclass
class Score:
    metric: str
    value: float
    method: dict[str, Any]  # the network, its settings and the sample sizes
    extra: dict[str, Any] = field(default_factory=dict)  # such as `deviation`, or `real`, the real baseline
    notes: list[str] = field(default_factory=list)
    inputs_sha256: str | None = None  # of the run's images and annotations, once the score is stored
    interval: Interval | None = None

    @property
    def sample_sizes(self) -> dict[str, int]:
        return {key: self.method[key] for key in SAMPLE_SIZE_KEYS if isinstance(self.method.get(key), int)}

    @property
    def is_small_sample(self) -> bool:
        return any(size < SMALL_SAMPLE_SIZE for size in self.sample_sizes.values())

    def to_dict(self, samples: Samples) -> dict[str, Any]:
        protocol = {key: value for key, value in samples.protocol.items() if key != "model_config"}
        if protocol and samples.has_other_real_images:
            deviations = [*protocol.get("deviations", []), "the real images are not the run's own"]
            protocol |= {"is_paper_protocol": False, "deviations": deviations}
        optional = {"notes": self.notes, "inputs_sha256": self.inputs_sha256}
        return {
            "metric": self.metric,
            "value": self.value,
            **({"interval": self.interval} if self.interval else {}),
            **self.extra,
            **{key: value for key, value in optional.items() if value},
            "protocol": {"pictures": protocol or "not made by eval.sample", **self.method},
        }

    def format_value(self, value: float, decimals: int = 2) -> str:
        """A score below 1, such as DS, gets at least three decimals, or its interval would be invisible."""
        if self.is_small_sample:
            return f"≈{float(f'{value:.2g}'):g}"
        return f"{value:.{max(decimals, 3) if abs(self.value) < 1 else decimals}f}"

    def format_interval(self, interval: Interval, decimals: int = 2) -> str:
        return f"({' to '.join(self.format_value(bound, decimals).removeprefix('≈') for bound in interval)})"

    def format_estimate(self, decimals: int = 2) -> str:
        """The value, and its interval if it has one."""
        value = self.format_value(self.value, decimals)
        return f"{value} {self.format_interval(self.interval, decimals)}" if self.interval else value

    def format_sample_size(self) -> str:
        sizes = ", ".join(f"{size:,} {key.replace('_', ' ')}" for key, size in self.sample_sizes.items())
        return f"{sizes} (too few for a reliable value)" if self.is_small_sample else sizes

    def format_remarks(self) -> str:
        numbers = ", ".join(self._format_extra(key) for key, v in self.extra.items() if isinstance(v, float))
        return "; ".join(filter(None, [numbers, *self.notes]))

    def _format_extra(self, key: str) -> str:
        value, interval = self.extra[key], self.extra.get(f"{key}_interval")
        text = (
            f"{key.replace('_', ' ')} {self.format_value(value) if self.is_small_sample else f'{value:.4g}'}"
        )
        return f"{text} {self.format_interval(interval)}" if interval else text

    def __str__(self) -> str:
        summary = f"{self.metric}: {self.format_estimate(decimals=4)}"
        return "; ".join(filter(None, [summary, self.format_sample_size(), self.format_remarks()]))
