"""Region accuracy: how often a linear probe on DINOv2 assigns a box's crop to its class, stuff included.

The probe is fitted on the real images' crops, in five folds. No crop, real or generated, is classified
by a probe that was fitted on its layout's real image, so the real images' own score is a fair baseline.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from eval.results.samples import Samples
from eval.results.score import Score
from eval.scoring.command import make_weights_option, run_metric_command
from eval.scoring.intervals import PERCENT, assign_groups, estimate_mean_interval
from eval.scoring.metric import NotApplicableError, define_metric
from eval.scoring.ordering import shuffle_by_content

FOLD_COUNT = 5
SIDE = 112  # 8×8 patches: most boxes of a 256 px image have no more detail
RIDGE_PENALTY = 0.3


def _make_probe_inputs(features: np.ndarray) -> np.ndarray:
    """Unit length, and a constant for the probe's bias."""
    return np.c_[features / np.linalg.norm(features, axis=1, keepdims=True), np.ones(len(features))]


def fit_probes(features: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """[FOLD_COUNT, inputs, classes]: ridge regression onto one-hot classes, leaving out each fold."""
    x, y = _make_probe_inputs(features), np.eye(targets.max() + 1)[targets]
    masks = (folds != fold for fold in range(FOLD_COUNT))
    penalty = RIDGE_PENALTY * np.eye(x.shape[1])
    return np.stack([np.linalg.solve(x[mask].T @ x[mask] + penalty, x[mask].T @ y[mask]) for mask in masks])


def predict_classes(probes: np.ndarray, batches: Iterable[np.ndarray], folds: np.ndarray) -> np.ndarray:
    by_fold = np.concatenate([(_make_probe_inputs(b) @ probes).argmax(axis=-1) for b in batches], axis=1)
    return by_fold[folds, np.arange(len(folds))]


@define_metric
def compute_score(samples: Samples, weights: Path | None = None, device: str | None = None) -> Score:
    real = samples.get_object_regions(samples.real_by_name)
    if (layout_count := len(samples.annotations)) < FOLD_COUNT:
        raise NotApplicableError(
            f"region accuracy needs at least {FOLD_COUNT} layouts to fit its probe, and has {layout_count}"
        )
    labels, targets = np.unique([region.item.label for region in real if region.item], return_inverse=True)
    ranks = {path: rank for rank, path in enumerate(shuffle_by_content(samples.real))}
    folds = np.array([ranks[region.path] % FOLD_COUNT for region in real])
    from eval.networks.features import Dinov2
    from eval.scoring.distances import extract_cached_features

    dinov2 = Dinov2(weights, device, SIDE, patches=True)
    real_features = np.array(extract_cached_features(dinov2, real), float)
    probes = fit_probes(real_features, targets, folds)
    predictions = [
        predict_classes(probes, dinov2(samples.get_object_regions(paths)), folds) for paths in samples.repeats
    ]
    accuracy = 100.0 * (np.array(predictions) == targets).mean(axis=0)  # per box
    real_accuracy = 100.0 * (predict_classes(probes, np.array_split(real_features, 64), folds) == targets)

    masks = {str(label): targets == index for index, label in enumerate(labels)}
    by_class = {
        label: {"value": accuracy[mask].mean(), "real": real_accuracy[mask].mean(), "boxes": int(mask.sum())}
        for label, mask in masks.items()
    }
    counts = {"boxes": len(real), "repeats": len(predictions), "classes": len(labels), "folds": FOLD_COUNT}
    return Score(
        dinov2.weights.get_metric_name("Region accuracy", "probe accuracy"),
        float(accuracy.mean()),
        dinov2.method | counts,
        {"real": float(real_accuracy.mean()), "by_class": by_class},
        interval=estimate_mean_interval(accuracy, assign_groups(samples, [r.path for r in real]), PERCENT),
    )


if __name__ == "__main__":
    run_metric_command(compute_score, __doc__, weights=make_weights_option("DINOv2's directory"))
