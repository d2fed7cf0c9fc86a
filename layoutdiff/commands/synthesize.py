"""Generate a labelled detection data set from a small real one. Run it again to resume."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import get_args

from layoutdiff.commands import options
from layoutdiff.commands.sampling import add_pipeline_arguments, load_pipeline
from layoutdiff.config import validate_integer
from layoutdiff.errors import InputError
from layoutdiff.runtime.process import configure_process
from layoutdiff.synthesis.settings import (
    DEFAULT_ATTEMPTS,
    MAX_ATTEMPTS,
    MAX_COUNT,
    Format,
    Mode,
    SynthesisSettings,
)


def add_arguments(parser: ArgumentParser) -> None:
    defaults = SynthesisSettings()
    parser.add_argument("data", metavar="DATA", type=Path, help="a data set, whose train split is used")
    add_output_arguments(parser)
    parser.add_argument("--count", metavar="N", required=True, type=int, help="generated images in all")
    parser.add_argument(
        "--mode",
        choices=get_args(Mode),
        default=defaults.mode,
        help="generate whole scenes (the default), or inpaint new objects into the real images",
    )
    parser.add_argument(
        "--include-real", action="store_true", help="also copy DATA's images and labels, with their splits"
    )
    parser.add_argument("--seed", type=int, default=defaults.seed, help="(default: %(default)s)")
    parser.add_argument(
        "--threshold",
        type=float,
        default=defaults.threshold,
        help="the verifier's strictness, from 0 (no verifier) to 1 (default: %(default)s)",
    )
    parser.add_argument(
        "--attempts",
        type=int,
        default=DEFAULT_ATTEMPTS,
        help="layouts to try per image (default: %(default)s)",
    )
    parser.add_argument(
        "--detail", action="store_true", help="enlarge each scene with a tiled pass: sharper, and slower"
    )
    options.add_protocol(parser)
    add_pipeline_arguments(parser)


def add_output_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", required=True, type=Path, help="the output directory")
    parser.add_argument("--format", choices=get_args(Format), default="yolo", help="(default: %(default)s)")


def require_outside(output_directory: Path, input_directory: Path) -> None:
    """Otherwise the output would become part of its own input."""
    if output_directory.resolve().is_relative_to(input_directory.expanduser().resolve()):
        raise InputError(f"--out must be outside {input_directory}, not {output_directory}")


def run(args: Namespace) -> None:
    validate_integer("--count", args.count, 1, MAX_COUNT)
    validate_integer("--attempts", args.attempts, 1, MAX_ATTEMPTS)
    settings = SynthesisSettings(
        args.format, args.mode, args.seed, args.threshold, args.detail, args.include_real
    )
    require_outside(args.out, args.data)

    configure_process()
    from layoutdiff.data import load_dataset

    training = load_dataset(args.data, "train", args.protocol).filter_existing_images().require_nonempty()

    from layoutdiff.synthesis.job import GRID_FILE, REPORT_FILE, synthesize_dataset
    from layoutdiff.synthesis.workers import get_rank_and_world_size, join_process_group

    with join_process_group():
        if is_main := get_rank_and_world_size()[0] == 0:
            print(training.format_summary(), flush=True)
        pipe = load_pipeline(args)
        sampling = pipe.config.sampling.override(args.sampler, args.steps, args.guidance, args.autoguidance)
        synthesize_dataset(pipe, training, args.out, args.count, settings, sampling, args.attempts)
    if is_main:
        print((args.out / REPORT_FILE).read_text(encoding="utf-8"))
        print(f"the set is in {args.out}; {args.out / GRID_FILE} shows its first images with their boxes")
