"""Options that the app, `generate` and the evaluation share."""

import re
from argparse import ArgumentParser, ArgumentTypeError

from layoutdiff.config import SAMPLERS

MODEL_HELP = "starter, a release such as coco-256, a directory, a Hub id, or the authors' .pt file"


def parse_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d{1,9})[xX×](\d{1,9})", text.strip())):
        raise ArgumentTypeError(f"must be WIDTHxHEIGHT in pixels, such as 1024x512, not {text!r}")
    return int(match[1]), int(match[2])


def add_hardware(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="cuda, mps or cpu (default: the fastest available)")
    parser.add_argument("--dtype", help="float32, bfloat16 or float16 (default: the device's fastest)")


def add_sampling(parser: ArgumentParser, default: str) -> None:
    parser.add_argument("--sampler", help=f"{', '.join(SAMPLERS)} (default: {default})")
    parser.add_argument("--steps", type=int, help=f"network evaluations (default: {default})")
    parser.add_argument("--guidance", type=float, help=f"1 is no guidance (default: {default})")
    parser.add_argument("--autoguidance", type=float, help=f"0 is none; needs a guide (default: {default})")


def add_protocol(parser: ArgumentParser) -> None:
    protocols = (
        "coco-stuff, coco-stuff-2048, coco-stuff-holdout, coco-stuff-all, visual-genome, "
        "coco, yolo, voc, cvat, labelme, label-studio or dota"
    )
    parser.add_argument("--protocol", help=f"{protocols} (default: inferred from the directory)")
