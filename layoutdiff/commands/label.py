"""Give unlabelled images model-labelled boxes, as a data set to train on. Run it again to resume."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from layoutdiff.commands.synthesize import add_output_arguments, require_outside
from layoutdiff.config import MAX_OBJECTS, validate_integer
from layoutdiff.errors import InputError
from layoutdiff.runtime.process import configure_process


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("images", metavar="IMAGES", type=Path, help="a directory of images")
    add_output_arguments(parser)
    parser.add_argument(
        "--classes", metavar="NAME", nargs="+", default=[], help="of COCO-Stuff's (default: all 171)"
    )
    parser.add_argument(
        "--max-objects", type=int, default=MAX_OBJECTS, help="boxes per image (default: %(default)s)"
    )
    parser.add_argument("--device", help="cuda, mps or cpu (default: the fastest available)")


def run(args: Namespace) -> None:
    validate_integer("--max-objects", args.max_objects, 1, MAX_OBJECTS)
    require_outside(args.out, args.images)

    configure_process()
    from layoutdiff.synthesis.labelling import label_images

    image_count, report = label_images(
        args.images, args.out, args.format, args.max_objects, args.classes, args.device
    )
    if not image_count:
        raise InputError("; ".join([f"no image in {args.images} has a box", *report.format_lines()]))
    print("\n  ".join([f"model-labelled images in {args.out}: {image_count:,}", *report.format_lines()]))
