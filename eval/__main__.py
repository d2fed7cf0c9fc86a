"""Score a model, or another method's images, with every metric. Sampling resumes if it is run again."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from eval import box_ap, cas, diversity, fid, inception_score, region_accuracy, sample, scene_fid, yolo_score
from eval.results import external, plots
from eval.results.data_options import format_option
from eval.results.report import format_table, make_sample_grid
from eval.results.samples import Samples
from eval.results.score import DIRECTIONS, Score
from eval.results.store import open_run, read_results, update_results
from eval.scoring.metric import NotApplicableError
from layoutdiff import save_png
from layoutdiff.config import validate_integer
from layoutdiff.errors import InputError, LayoutDiffError, exit_on_error, get_first_line
from layoutdiff.runtime.process import configure_process

METRICS: dict[str, Callable[..., Score]] = {
    "fid": fid.compute_score,
    "is": inception_score.compute_score,
    "ds": diversity.compute_score,
    "scene-fid": scene_fid.compute_score,
    "yolo-score": yolo_score.compute_score,
    "fd-dinov2": partial(fid.compute_score, features="dinov2"),
    "fd-resnet": partial(fid.compute_score, features="resnet"),
    "box-ap": box_ap.compute_score,
    "region-accuracy": region_accuracy.compute_score,
    "cas": cas.compute_score,  # last, because it takes by far the longest
}
OPTIONAL_METRICS = {"fd-resnet"}  # measured only if --metrics names them


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m eval", description=__doc__)
    parser.add_argument("--images", metavar="DIR", type=Path, help="instead of --model: images named by id")
    sample.add_arguments(parser, is_model_required=False)
    external.add_arguments(parser)
    parser.add_argument(
        "--metrics", nargs="+", choices=METRICS, metavar="NAME", help=f"some of {', '.join(METRICS)}"
    )
    parser.add_argument("--cas-epochs", type=int, help=cas.EPOCHS_HELP)
    parser.add_argument("--skip-measured", action="store_true", help="keep the scores of unchanged images")
    args = parser.parse_args(argv)
    _validate_source(args)
    if args.cas_epochs is not None:
        validate_integer("--cas-epochs", args.cas_epochs, 1, cas.MAX_EPOCHS)
    configure_process()
    from layoutdiff.runtime.hardware import choose_device

    choose_device(args.device)  # an invalid one fails before any file is written
    samples = open_run(external.import_images(args)) if args.images else sample.generate_samples(args)
    if not samples:
        return

    save_png(make_sample_grid(samples), samples.root / "sheet.png")
    stored = read_results(samples) if args.skip_measured else {}
    measured = {key for key, s in stored.items() if isinstance(s, Score) and s.metric in DIRECTIONS}
    errors = {
        key: None if key in measured else _measure_and_store(key, samples, args)
        for key in args.metrics or [key for key in METRICS if key not in OPTIONAL_METRICS]
    }
    print(format_table(samples, results := read_results(samples)))
    files = "results.json, results.md"
    if isinstance(score := results.get("box-ap"), Score) and "by_size" in score.extra:
        plots.save_figure(plots.plot_box_ap(score, samples.protocol["model"]), samples.root / "box_ap.png")
        files += ", box_ap.png"
    print(f"{files} and sheet.png are in {samples.root}")

    # An inapplicable metric is a failure only if it was requested by name, or if nothing was measured.
    tolerated = () if args.metrics or all(errors.values()) else NotApplicableError
    if failed := [key for key, error in errors.items() if error and not isinstance(error, tolerated)]:
        sys.exit(f"error: {len(failed)} of {len(errors)} metrics failed: {', '.join(failed)}")


def _validate_source(args: argparse.Namespace) -> None:
    if (args.model is None) == (args.images is None):
        raise InputError("give either --model, to generate images, or --images, to score existing ones")
    source, inapplicable = (
        ("--images", sample.MODEL_OPTIONS) if args.images else ("--model", external.OPTIONS)
    )
    for name in inapplicable:
        if getattr(args, name) is not None:
            raise InputError(f"{format_option(name)} does not apply to {source}")


def _measure_and_store(key: str, samples: Samples, args: argparse.Namespace) -> Exception | None:
    """Return the metric's error, if any: one missing network must not prevent the other metrics."""
    print(f"measuring {key}", file=sys.stderr)
    try:
        score = METRICS[key](samples, device=args.device, **_get_metric_options(key, samples, args))
    except (LayoutDiffError, OSError, ImportError, MemoryError, RuntimeError) as error:
        reason = str(error) if isinstance(error, LayoutDiffError) else get_first_line(error)
        print(f"  not measured: {reason}", file=sys.stderr)
        update_results(samples, {key: reason})
        return error.with_traceback(None)  # whose frames hold the metric's network
    print(f"  {score}", file=sys.stderr)  # before storing it, in case the disk is full
    update_results(samples, {key: score})
    return None


def _get_metric_options(key: str, samples: Samples, args: argparse.Namespace) -> dict[str, Any]:
    if key == "cas":
        return {"epochs": args.cas_epochs}
    if key == "yolo-score" and samples.protocol["data"].startswith("coco-stuff"):
        return {"full": next(Path(args.data).expanduser().rglob("instances_val2017.json"), None)}
    return {}


if __name__ == "__main__":
    with exit_on_error():
        main()
