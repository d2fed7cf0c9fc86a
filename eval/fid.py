"""FID: the Fréchet distance between generated and real images, on Inception's or other features."""

from functools import partial
from pathlib import Path
from typing import Any

from eval.results.samples import Region, Samples
from eval.results.score import Score
from eval.scoring.command import make_weights_option, run_metric_command
from eval.scoring.intervals import assign_groups
from eval.scoring.metric import define_metric
from eval.scoring.ordering import align_with_real, shuffle_by_content

METRIC_NAMES = {"inception": "FID", "dinov2": "FD-DINOv2", "resnet": "FD-ResNet"}  # by `features`


@define_metric
def compute_score(
    samples: Samples, features: str = "inception", weights: Path | None = None, device: str | None = None
) -> Score:
    real_paths = shuffle_by_content(samples.real)
    generated_paths = align_with_real(samples.generated, real_paths)
    from eval.networks.features import Dinov2, Inception, ResNet
    from eval.scoring import distances

    extractors: dict[str, Any] = {"inception": partial(Inception, "2048"), "dinov2": Dinov2, "resnet": ResNet}
    extractor = extractors[features](weights, device)
    real_rows = distances.extract_cached_features(extractor, [*map(Region, real_paths)])
    generated_rows = distances.extract_features(extractor, [*map(Region, generated_paths)])
    real = distances.FeatureSet(real_rows, assign_groups(samples, real_paths))
    generated = distances.FeatureSet(generated_rows, assign_groups(samples, generated_paths))
    value, interval = distances.estimate_frechet_distance(generated, real)

    counts = {"generated": len(generated_paths), "real": len(real_paths)}
    score = Score(
        extractor.weights.get_metric_name(METRIC_NAMES[features], "Fréchet distance"),
        value,
        extractor.method | counts,
        notes=distances.describe_sample_bias(generated, real),
        interval=interval,
    )
    if features == "inception":
        return score
    generated, real = (s.select_rows(slice(distances.KERNEL_SAMPLE_SIZE)) for s in (generated, real))
    if with_kernel_distance := features == "dinov2":
        value, interval = distances.estimate_kernel_distance(generated, real)
        score.extra |= {"kernel_distance": value, "kernel_distance_interval": interval}
    score.extra |= distances.compute_real_baseline(generated.rows, real.rows, with_kernel_distance)
    return score


if __name__ == "__main__":
    run_metric_command(
        compute_score,
        __doc__,
        features={
            "choices": list(METRIC_NAMES),
            "help": "dinov2 also gives a kernel distance, for small sets",
        },
        weights=make_weights_option("Inception's file, or another network's directory"),
    )
