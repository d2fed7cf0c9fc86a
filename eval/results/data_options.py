"""The options that select a run's layouts, which sampling, export and `--images` share."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from layoutdiff.commands import options
from layoutdiff.config import MAX_SEED, validate_integer
from layoutdiff.paper.rows import PAPER_PROTOCOLS

if TYPE_CHECKING:
    from layoutdiff.data import LayoutDataset

INTEGER_RANGES = {
    "limit": (1, 10**9),
    "repeats": (1, 1000),
    "seed": (0, MAX_SEED),
    "batch_size": (1, 4096),
    "processes": (1, 64),
    "size": (8, 4096),
    "max_objects": (1, 100),
}
DEFAULT_MAX_OBJECTS = 8  # of the paper's COCO-Stuff models
MAX_OBJECTS_HELP = f"objects per layout (default: the paper's, or {DEFAULT_MAX_OBJECTS})"


def add_data_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--data", required=True, help="the dataset's directory")
    options.add_protocol(parser)
    parser.add_argument("--split", help="default: test, or val if there is none")
    parser.add_argument("--limit", type=int, help="use only this many layouts, evenly spaced in the split")


def format_option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def validate_ranges(args: Namespace) -> None:
    for name, limits in INTEGER_RANGES.items():
        if (value := getattr(args, name, None)) is not None:
            validate_integer(format_option(name), value, *limits)


def load_test_split(args: Namespace) -> "LayoutDataset":
    from layoutdiff.data import load_dataset

    dataset = load_dataset(args.data, args.split or "test", args.protocol)
    if not len(dataset) and not args.split and not dataset.is_published:
        dataset = load_dataset(args.data, "val", args.protocol)
    return dataset.filter_existing_images().require_nonempty()


def get_max_objects(args: Namespace, dataset: "LayoutDataset") -> int:
    paper = PAPER_PROTOCOLS.get(dataset.report.protocol)
    return args.max_objects or (paper.max_objects if paper else DEFAULT_MAX_OBJECTS)
