"""The paper's ablation: train its four variants, score them, and compare them. Run it again to resume."""

import argparse
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from eval.__main__ import METRICS
from eval.compare import make_comparison_grid
from eval.results import comparison
from eval.results.data_options import load_test_split, validate_ranges
from eval.results.samples import Samples
from eval.results.score import Score
from eval.scoring.intervals import GROUP_COUNT, estimate_mean_interval
from layoutdiff import InputError, save_png
from layoutdiff.errors import exit_on_error
from layoutdiff.io.files import write_text
from layoutdiff.layout.vocabulary import Vocabulary
from train.config.arguments import parse_arguments
from train.config.stored import read_stored_config

NO_LFM, NO_OACA = "architecture.fusion_layers=0", "architecture.object_aware=false"
VARIANTS = {"neither": [NO_LFM, NO_OACA], "LFM": [NO_OACA], "OaCA": [NO_LFM], "both": []}
DEFAULT_METRICS = ["region-accuracy", "fd-dinov2", "box-ap"]
LOSS_REPEATS = 4


def get_training_arguments(name: str, args: argparse.Namespace) -> list[str]:
    directory = args.out / "models" / name
    return [args.preset, *args.overrides, *VARIANTS[name], f"data={args.data}", f"out={directory}"]


def get_evaluation_arguments(name: str, args: argparse.Namespace) -> list[str]:
    directory = args.out / "models" / name
    settings = {
        "model": directory,
        "data": args.data,
        "protocol": read_stored_config(directory).protocol or None,
        "out": args.out / "scores" / name,
        "repeats": args.repeats,
        "limit": args.limit,
        "batch-size": args.batch_size,
    }
    argv = [f"--{option}={value}" for option, value in settings.items() if value is not None]
    return [*argv, "--skip-measured", "--metrics", *args.metrics]


def run_variant(name: str, args: argparse.Namespace) -> bool:
    """Train and score it, each in a process of its own. Returns whether both succeeded."""
    with (log_path := args.out / f"{name}.log").open("ab") as log:
        for module, get_arguments in [("train", get_training_arguments), ("eval", get_evaluation_arguments)]:
            print(f"{name}: running {module}, with its output in {log_path}", flush=True)
            command = [sys.executable, "-m", module, *get_arguments(name, args)]
            if subprocess.run(command, stdout=log, stderr=log).returncode:
                last_line = log_path.read_text(errors="replace").splitlines()[-1]
                print(f"{name}: {module} failed: {last_line}", file=sys.stderr, flush=True)
                return False
    return True


def compare_losses(args: argparse.Namespace) -> list[dict[str, Score]]:
    """For each variant, its loss on the test images, and the change from the first variant's.

    All variants get the same noise, so a change has a far narrower interval than either loss.
    """
    from train.validation import compute_image_losses

    protocol = Samples.open(args.out / "scores" / "both").protocol
    dataset = load_test_split(
        argparse.Namespace(data=args.data, split=protocol["split"], protocol=protocol["data"])
    )
    dataset = dataset.filter_by_vocabulary(Vocabulary(protocol["model_config"]["vocabulary"]))
    dataset = dataset.subsample(args.limit or len(dataset))
    reference, *others = (
        compute_image_losses(args.out / "models" / name, dataset, LOSS_REPEATS) for name in VARIANTS
    )
    groups = np.arange(len(dataset)) % GROUP_COUNT

    def create_score(name: str, values: np.ndarray) -> dict[str, Score]:
        interval = estimate_mean_interval(values, groups, bounds=(-math.inf, math.inf))
        return {name: Score(name, float(values.mean()), {"real": len(values)}, interval=interval)}

    return [create_score("Loss", reference)] + [
        create_score("Loss", losses)
        | create_score("Loss change (%)", 100 * (losses - reference) / reference.mean())
        for losses in others
    ]


def write_comparison(directory: Path, loss_scores: list[dict[str, Score]]) -> str:
    runs = [Samples.open(directory / "scores" / name) for name in VARIANTS]
    rows = zip(VARIANTS, comparison.list_entries(runs), loss_scores, strict=False)  # without the paper's FID
    entries = [entry._replace(name=name, scores=entry.scores | losses) for name, entry, losses in rows]
    write_text(directory / "ablation.md", (table := comparison.format_markdown(entries)) + "\n")
    write_text(directory / "ablation.tex", comparison.format_latex(entries))
    save_png(make_comparison_grid(runs), directory / "ablation.png")
    return table


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m eval.ablation", description=__doc__)
    parser.add_argument("overrides", metavar="KEY=VALUE", nargs="*", help="training keys, for every variant")
    parser.add_argument("--data", required=True, help="the dataset's directory")
    parser.add_argument(
        "--out", metavar="DIR", type=Path, default="runs/ablation", help="default: runs/ablation"
    )
    parser.add_argument("--preset", default="small", help="a training preset or YAML file (default: small)")
    parser.add_argument("--processes", type=int, default=1, help="variants to run at a time (default: 1)")
    parser.add_argument(
        "--metrics",
        nargs="+",
        choices=METRICS,
        default=DEFAULT_METRICS,
        metavar="NAME",
        help=f"default: {' '.join(DEFAULT_METRICS)}",
    )
    parser.add_argument("--repeats", type=int, default=1, help="images per layout (default: 1)")
    parser.add_argument("--limit", type=int, help="score only this many layouts")
    parser.add_argument("--batch-size", type=int, help="in sampling (default: 16 on a GPU, otherwise 1)")
    args = parser.parse_intermixed_args(argv)
    validate_ranges(args)
    config = parse_arguments(get_training_arguments("both", args))  # a typo fails before anything starts
    if (
        config.init
        or config.architecture.get("fusion_layers") == 0
        or config.architecture.get("object_aware") is False
    ):
        raise InputError("the ablation needs a network that is trained from scratch, with the LFM and OaCA")
    if not Path(args.data).expanduser().is_dir():
        raise InputError(f"--data={args.data} is not a directory")

    args.out.mkdir(parents=True, exist_ok=True)
    pool = ThreadPoolExecutor(args.processes)
    try:
        results = list(pool.map(partial(run_variant, args=args), VARIANTS))
    finally:  # Ctrl-C reaches the running variants, which save their state; no other may start
        pool.shutdown(cancel_futures=True)
    if failed := [name for name, is_complete in zip(VARIANTS, results, strict=True) if not is_complete]:
        sys.exit(f"error: incomplete variants: {', '.join(failed)}. The same command resumes")
    table = write_comparison(args.out, compare_losses(args))
    print(f"\n{table}\n\nablation.md, ablation.tex and ablation.png are in {args.out}")


if __name__ == "__main__":
    with exit_on_error():
        main()
