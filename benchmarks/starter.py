"""How well a model follows the layouts that people draw: detection rates, seed diversity and colours."""

import argparse
import math
import random
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from torchvision.ops import box_iou

from layoutdiff import Layout, LayoutDiffusionPipeline
from layoutdiff.autoencoder import images_to_tensor
from layoutdiff.data import load_dataset
from layoutdiff.errors import exit_on_error
from layoutdiff.io.images import resize_to_square
from layoutdiff.layout import LayoutObject
from layoutdiff.layout.class_names import COCO_STUFF
from layoutdiff.layout.drawing import make_image_grid
from layoutdiff.perception.detector import Detector
from layoutdiff.runtime.process import configure_allocator

MIN_SCORE, MIN_IOU = 0.5, 0.5
MIN_LARGE_AREA, SMALL_SIDES = 0.15, (0.13, 0.32)
# Typical width over height.
SUBJECTS = {"person": 0.45, "dog": 1.0, "cat": 1.0, "bird": 1.0, "motorcycle": 1.3, "bicycle": 1.35}
ANIMALS = dict.fromkeys(["bear", "cow", "dog", "elephant", "horse", "sheep", "zebra"], 1.2)
ANIMALS |= {"giraffe": 0.7, "cat": 1.0, "bird": 1.0}
VEHICLES = dict.fromkeys(["boat", "bus", "car", "motorcycle", "bicycle", "train", "truck", "airplane"], 1.4)


def is_large_subject(item: LayoutObject) -> bool:
    return item.label in SUBJECTS and item.area >= MIN_LARGE_AREA


def is_small_subject(item: LayoutObject) -> bool:
    x0, y0, x1, y1 = item.box
    low, high = SMALL_SIDES
    return item.label in ANIMALS | VEHICLES and all(low <= side <= high for side in (x1 - x0, y1 - y0))


def make_background(rng: random.Random, grounds: Sequence[str]) -> list[LayoutObject]:
    horizon = rng.uniform(0.3, 0.5)
    above, below = rng.choice(["sky", "tree", "building"]), rng.choice(grounds)
    return [LayoutObject(above, (0, 0, 1, horizon)), LayoutObject(below, (0, horizon, 1, 1))]


def make_large_layout(rng: random.Random, label: str, color: str | None = None) -> Layout:
    aspect, side = (SUBJECTS | VEHICLES)[label], rng.uniform(0.62, 0.85)
    width, height = side * min(aspect, 1), side / max(aspect, 1)
    x, y = rng.uniform(0.02, 0.98 - width), rng.uniform(0.85, 0.98)
    background = make_background(
        rng, ["road", "pavement"] if label in VEHICLES else ["grass", "dirt", "sand"]
    )
    return Layout([LayoutObject(label, (x, y - height, x + width, y), color), *background])


def make_small_layout(rng: random.Random) -> Layout:
    """Three animals in a field, or three vehicles on a road, side by side."""
    has_animals = rng.random() < 0.5
    labels = sorted(ANIMALS if has_animals else VEHICLES.keys() - {"boat", "airplane"})
    objects = make_background(rng, ["grass", "dirt"] if has_animals else ["road"])
    for column in range(3):
        label = rng.choice(labels)
        aspect = (ANIMALS | VEHICLES)[label]
        side = rng.uniform(SMALL_SIDES[0] * max(aspect, 1 / aspect), SMALL_SIDES[1])
        width, height = side * min(aspect, 1), side / max(aspect, 1)
        x, y = column / 3 + rng.uniform(0, 1 / 3 - width), rng.uniform(0.62, 0.95)
        objects.append(LayoutObject(label, (x, y - height, x + width, y)))
    return Layout(objects)


def match_objects(detector: Detector, image: Image.Image, objects: Sequence[LayoutObject]) -> list[bool]:
    """For each object, whether a confident detection has its class and overlaps its box."""
    detections = [detection for detection in detector(image) if detection.score > MIN_SCORE]

    def is_detected(item: LayoutObject) -> bool:
        boxes = torch.tensor([d.box for d in detections if COCO_STUFF[d.category - 1] == item.label])
        return bool((box_iou(torch.tensor([item.box]), boxes.view(-1, 4)) > MIN_IOU).any())

    return [is_detected(item) for item in objects]


def format_rate(matches: Sequence[bool]) -> str:
    rate = sum(matches) / len(matches)
    return f"{rate:.2f} ± {math.sqrt(rate * (1 - rate) / len(matches)):.2f} of {len(matches)}"


def compute_rms_difference(first: Sequence[Image.Image], second: Sequence[Image.Image]) -> float:
    """At 16×16, where composition and colour remain and texture does not."""
    difference = F.adaptive_avg_pool2d(images_to_tensor(first) - images_to_tensor(second), 16)
    return difference.square().mean().sqrt().item()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.starter", description=__doc__)
    parser.add_argument("data", help="a data set whose val split has real images with COCO-Stuff's classes")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--count", type=int, default=240, help="the most layouts per measurement")
    parser.add_argument("--color-grid", type=Path, help="write a bus in each of the model's colours here")
    args = parser.parse_args()
    configure_allocator()
    pipe, detector = LayoutDiffusionPipeline.from_pretrained(args.model), Detector()
    dataset, rng = (
        load_dataset(args.data, "val").filter_by_vocabulary(pipe.config.vocabulary),
        random.Random(1),
    )
    real_layouts = [dataset.get_layout(index) for index in range(len(dataset))]

    def generate_images(layouts: Sequence[Layout], first_seed: int = 0) -> list[Image.Image]:
        return list(
            pipe.generate(layouts, range(first_seed, first_seed + len(layouts)), pipe.config.sampling)
        )

    def load_real_images(indices: Sequence[int]) -> list[Image.Image]:
        return [resize_to_square(dataset.load_image(index), pipe.config.image_size) for index in indices]

    large_layouts = [make_large_layout(rng, [*SUBJECTS][i % len(SUBJECTS)]) for i in range(args.count)]
    small_layouts = [make_small_layout(rng) for _ in range(args.count // 2)]
    for name, is_subject, drawn in [
        ("large subjects", is_large_subject, large_layouts),
        ("small animals and vehicles", is_small_subject, small_layouts),
    ]:
        indices = [i for i, layout in enumerate(real_layouts) if any(map(is_subject, layout))][: args.count]
        held_out = [real_layouts[index] for index in indices]
        for source, layouts, images in [
            ("random layouts", drawn, generate_images(drawn)),
            ("real layouts", held_out, generate_images(held_out)),
            ("their real images", held_out, load_real_images(indices)),
        ]:
            matches: dict[str, list[bool]] = {}
            for layout, image in zip(layouts, images, strict=True):
                subjects = [item for item in layout if is_subject(item)]
                for item, is_found in zip(subjects, match_objects(detector, image, subjects), strict=True):
                    matches.setdefault(item.label, []).append(is_found)
            print(f"{name} detected, {source}: {format_rate([m for row in matches.values() for m in row])}")
            print(
                "   ", ", ".join(f"{label} {sum(row)}/{len(row)}" for label, row in sorted(matches.items()))
            )

    layouts = real_layouts[: args.count]
    images = generate_images(layouts)
    between_seeds = compute_rms_difference(images, generate_images(layouts, first_seed=len(layouts)))
    from_real = compute_rms_difference(images, load_real_images(range(len(layouts))))
    print(f"RMS difference between seeds, over that from the real image: {between_seeds / from_real:.2f}")

    if args.color_grid and (colors := pipe.config.colors):
        rows = [[make_large_layout(rng, "bus", color) for color in colors] for _ in range(3)]
        grid = [generate_images(row, index * len(row)) for index, row in enumerate(rows)]
        make_image_grid(grid, 128).save(args.color_grid)


if __name__ == "__main__":
    with exit_on_error():
        main()
