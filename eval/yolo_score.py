"""YOLOScore: the average precision of YOLOv4's boxes on generated images. It covers things only."""

from pathlib import Path

from eval.networks.weights import YOLO_V4, YOLO_V4_CONFIG, fetch_file
from eval.results.samples import Samples
from eval.results.score import Score
from eval.scoring.command import make_weights_option, run_metric_command
from eval.scoring.metric import define_metric


@define_metric
def compute_score(
    samples: Samples,
    full: Path | None = None,
    filtered: Path | None = None,
    weights: Path | None = None,
    config: Path | None = None,
    device: str | None = None,
) -> Score:
    from eval.networks.darknet import Darknet
    from eval.scoring.average_precision import THING_IDS
    from eval.scoring.detection import get_layout_ground_truth, read_ground_truth, score_repeats
    from layoutdiff.runtime import hardware

    ground_truths = {
        "": read_ground_truth(samples, filtered) if filtered else get_layout_ground_truth(samples)
    }
    if full:
        ground_truths["full_"] = read_ground_truth(samples, full)
    yolo = YOLO_V4.resolve(weights)
    network = Darknet(config or fetch_file(YOLO_V4_CONFIG)).load_weights(yolo.path)
    network.to(hardware.choose_device(device))

    results = score_repeats(
        lambda images: [network.detect_objects(image, THING_IDS) for image in images], samples, ground_truths
    )
    method = yolo.to_dict() | {
        "side": network.side,
        "layouts": len(samples.annotations),
        "repeats": len(samples.repeats),
        "things": len(ground_truths[""]),
        "filtered_annotations": filtered.name if filtered else "the layouts' things",
        "full_annotations": full.name if full else "not given",
    }
    name = yolo.get_metric_name("YOLOScore", "average precision")
    return Score(name, results.pop("ap"), method, results, interval=results.pop("interval"))


if __name__ == "__main__":
    run_metric_command(
        compute_score,
        __doc__,
        full={"type": Path, "help": "instances_val2017.json, to score against every annotation too"},
        filtered={"type": Path, "help": "the authors' filtered annotations, instead of the layouts' things"},
        weights=make_weights_option("yolov4.weights"),
        config=make_weights_option("yolov4.cfg"),
    )
