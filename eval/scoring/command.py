"""The command line of a single metric."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from eval.results.samples import Samples
from eval.results.score import Score
from layoutdiff.errors import exit_on_error
from layoutdiff.runtime.process import configure_process


def run_metric_command(
    compute_score: Callable[..., Score],
    description: str | None,
    takes_real: bool = True,
    **options: dict[str, Any],
) -> None:
    """`options` are argparse's settings for each of `compute_score`'s own keyword arguments."""
    parser = argparse.ArgumentParser(f"python -m eval.{Path(sys.argv[0]).stem}", description=description)
    parser.add_argument("generated", metavar="GENERATED", type=Path, help="images, or eval.sample's output")
    if takes_real:
        parser.add_argument(
            "real", metavar="REAL", type=Path, nargs="?", help="images (default: real_imgs beside GENERATED)"
        )
    parser.add_argument("--json", action="store_true", help="print the value with its whole protocol")
    parser.add_argument("--device", help="cuda, mps or cpu (default: the best available)")
    for name, settings in options.items():
        parser.add_argument(f"--{name}", **settings)
    args = vars(parser.parse_args())
    configure_process()
    with exit_on_error():
        samples, as_json = Samples.open(args.pop("generated"), args.pop("real", None)), args.pop("json")
        score = compute_score(samples, **{name: value for name, value in args.items() if value is not None})
        print(json.dumps(score.to_dict(samples), indent=1) if as_json else score)


def make_weights_option(description: str) -> dict[str, Any]:
    return {"type": Path, "help": f"{description} (default: download it)"}
