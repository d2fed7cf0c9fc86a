"""What the commands that sample have in common: their options, pipeline and progress bar."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from layoutdiff.commands import options

if TYPE_CHECKING:
    from layoutdiff.pipeline import LayoutDiffusionPipeline


def add_pipeline_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model", default="starter", help=options.MODEL_HELP)
    parser.add_argument("--draft", action="store_true", help="use the small decoder: faster, and softer")
    parser.add_argument("--decoder", help="model or autoencoder (default: the model's own, if it has one)")
    options.add_sampling(parser, "the model's")
    options.add_hardware(parser)


def load_pipeline(args: Namespace) -> "LayoutDiffusionPipeline":
    from layoutdiff.pipeline import LayoutDiffusionPipeline

    pipe = LayoutDiffusionPipeline.from_pretrained(args.model, args.device, args.dtype)
    pipe.draft = args.draft
    if args.decoder:
        pipe.decoder = args.decoder
    return pipe


@contextmanager
def show_progress() -> Iterator[Callable[[float], object]]:
    """A callback that takes the completed fraction, and draws a bar if stderr is a terminal."""
    from tqdm import tqdm

    with tqdm(total=1000, bar_format="{l_bar}{bar}| {elapsed}<{remaining}", disable=None) as bar:
        yield lambda fraction: bar.update(round(1000 * fraction) - bar.n)
