"""Print a data set's layouts, one JSON line each, and report what was skipped."""

import json
import sys
from argparse import ArgumentParser, Namespace
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

from layoutdiff.commands import options
from layoutdiff.config import MAX_OBJECTS
from layoutdiff.errors import InputError
from layoutdiff.io.files import atomic_write
from layoutdiff.io.images import resize_to_square
from layoutdiff.io.png import save_png
from layoutdiff.layout.drawing import draw_layout, make_image_grid

if TYPE_CHECKING:
    from layoutdiff.data import LayoutDataset

GRID_ROWS, GRID_COLUMNS, GRID_SIDE = 4, 6, 256


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="the data set's directory")
    options.add_protocol(parser)
    parser.add_argument("--split", default="train", help="train (the default), val or test")
    parser.add_argument(
        "--max-objects", type=int, help=f"per layout (default: {MAX_OBJECTS}, or 10 for Visual Genome)"
    )
    parser.add_argument("--sheet", metavar="PNG", type=Path, help="draw a grid of images with their boxes")
    parser.add_argument("--counts", metavar="PNG", type=Path, help="plot the number of images per class")


def run(args: Namespace) -> None:
    from layoutdiff.data import load_dataset
    from layoutdiff.data.published import visual_genome

    for path in filter(None, (args.sheet, args.counts)):
        if path.exists():
            raise InputError(f"{path} exists already; delete it or choose another name")
    if args.sheet and args.counts and args.sheet.resolve() == args.counts.resolve():
        raise InputError(f"--sheet and --counts need a file each, but both are {args.sheet}")
    if args.max_objects is not None and args.max_objects < 1:
        raise InputError(f"--max-objects must be at least 1, not {args.max_objects}")
    dataset = load_dataset(args.data, args.split, args.protocol).require_nonempty()
    is_visual_genome = dataset.report.protocol == "visual-genome"
    limit = args.max_objects or (visual_genome.MAX_OBJECTS if is_visual_genome else MAX_OBJECTS)
    print(dataset.format_summary(limit), file=sys.stderr)
    if args.sheet:
        _save_image_grid(dataset.filter_existing_images().require_nonempty(), limit, args.sheet)
    if args.counts:
        _save_class_histogram(dataset, args.counts)
    for index in range(len(dataset)):
        image_id, objects = dataset.get_id(index), dataset.get_layout(index, limit).to_list()
        is_integer = image_id.isdecimal() and str(int(image_id)) == image_id
        print(json.dumps({"id": int(image_id) if is_integer else image_id, "objects": objects}))


def _save_image_grid(dataset: "LayoutDataset", limit: int, path: Path) -> None:
    sample, cells = dataset.subsample(GRID_ROWS * GRID_COLUMNS), []
    for index in range(len(sample)):
        image = resize_to_square(sample.load_image(index, min_side=GRID_SIDE), GRID_SIDE)
        cells.append(draw_layout(sample.get_layout(index, limit), image))
    save_png(make_image_grid(list(batched(cells, GRID_COLUMNS)), GRID_SIDE), path)


def _save_class_histogram(dataset: "LayoutDataset", path: Path) -> None:
    from matplotlib.figure import Figure

    class_ids, counts = zip(*reversed(dataset.count_images_per_class().most_common()), strict=True)
    figure = Figure(figsize=(7, 1 + 0.18 * len(class_ids)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(range(len(class_ids)), counts), padding=2, fontsize=8)
    names = [str(dataset.vocabulary.names[class_id - 1]) for class_id in class_ids]
    axes.set_yticks(range(len(class_ids)), names, fontsize=8, parse_math=False)
    axes.set(xlabel="images", ylim=(-1, len(class_ids)))
    with atomic_write(path) as temporary_path:
        figure.savefig(temporary_path, format="png")
