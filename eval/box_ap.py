"""Box AP: the average precision of DETR's boxes on generated images, against their layouts' things."""

from pathlib import Path

from eval.networks.weights import DETR_SHA256_PREFIX, Weights
from eval.results import plots
from eval.results.samples import Samples
from eval.results.score import Score
from eval.scoring.command import make_weights_option, run_metric_command
from eval.scoring.metric import define_metric

GPU_BATCH_SIZE = 16


@define_metric
def compute_score(
    samples: Samples, weights: Path | None = None, device: str | None = None, plot: Path | None = None
) -> Score:
    if plot:
        plots.validate_plot_path(plot)
    from eval.scoring.detection import get_layout_ground_truth, score_repeats
    from layoutdiff.perception.detector import SIDE, Detector
    from layoutdiff.perception.pretrained import DETR

    ground_truth = get_layout_ground_truth(samples)
    detector = Detector(network := str(weights or DETR), device)
    detr = Weights.from_file(detector.weights_file, DETR_SHA256_PREFIX)
    batch_size = 1 if detector.device.type == "cpu" else GPU_BATCH_SIZE
    results = score_repeats(detector.detect_batch, samples, {"": ground_truth}, batch_size)
    method = detr.to_dict() | {
        "network": network,
        "side": SIDE,
        "layouts": len(samples.annotations),
        "repeats": len(samples.repeats),
        "things": len(ground_truth),
    }
    name = detr.get_metric_name("Box AP (DETR)", "average precision")
    score = Score(name, results.pop("ap"), method, results, interval=results.pop("interval"))
    if plot:
        plots.save_figure(plots.plot_box_ap(score, samples.protocol.get("model", samples.root.name)), plot)
    return score


if __name__ == "__main__":
    run_metric_command(
        compute_score,
        __doc__,
        plot={"type": Path, "help": "plot the AP by size and by class, as .png, .pdf or .svg"},
        weights=make_weights_option("DETR's directory"),
    )
