"""A data set of colored squares, a crop encoder that needs no download, and the `synthesize` command."""

import json

import numpy as np
import torch
from PIL import Image, ImageDraw

from layoutdiff.__main__ import main
from layoutdiff.data import load_dataset
from tests.layoutdiff.data.builders import write_files

SIZE = (96, 64)
COLORS = {"zebra": "red", "cow": "blue"}  # the ids are not in alphabetical order, and 1 is unused
CLASS_NAMES = "zebra\nunused\ncow\n"


def draw_squares(objects, size=SIZE):
    image = Image.new("RGB", size, "gray")
    for label, (x0, y0, x1, y1) in objects:
        ImageDraw.Draw(image).rectangle((x0, y0, x1 - 1, y1 - 1), COLORS[label])
    return image


def write_squares(directory):
    """YOLO. Each training image has two zebras, and one in four a cow. Only the val split has a bus."""
    files = {"classes.txt": f"{CLASS_NAMES}bus\n", "labels/val/a.txt": "3 0.5 0.5 0.5 0.5\n"}
    files["images/val/a.jpg"] = Image.new("RGB", (80, 80))
    for index in range(8):
        corners = [("zebra", 4 + index, 4), ("zebra", 60 + index, 8), ("cow", 30, 36 + index)]
        objects = [(label, (x, y, x + 16, y + 16)) for label, x, y in corners[: 2 if index % 4 else 3]]
        files[f"images/train/{index}.png"] = draw_squares(objects)
        files[f"labels/train/{index}.txt"] = "".join(
            f"{CLASS_NAMES.split().index(label)} {(x + 8) / 96} {(y + 8) / 64} {16 / 96} {16 / 64}\n"
            for label, (x, y, _, _) in objects
        )
    return write_files(directory, files)


def encode_colors(crops):
    return torch.tensor(np.array([np.asarray(crop.resize((4, 4))).ravel() for crop in crops])) / 255


def synthesize(data, output_directory, *argv):
    main(["synthesize", *map(str, [data, "--out", output_directory, "--steps", 1, *argv])])


def read_files(directory):
    paths = (path for path in directory.rglob("[!.]*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def read_generated_objects(directory):
    """File name → the objects that the pipeline was given."""
    return {
        path.name: json.loads(Image.open(path).info["layoutdiff"])["objects"]
        for path in sorted(directory.glob("images/train/generated-*"))
    }


def list_layouts(directory, split="train"):
    dataset = load_dataset(directory, split)
    return [dataset.get_layout(index) for index in range(len(dataset))]
