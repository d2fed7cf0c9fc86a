"""Large images, small objects and edits: measurements, timings, and the grids of docs/tiling.md."""

import argparse
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from benchmarks.common import SCENE, print_time
from benchmarks.starter import format_rate, make_background, make_small_layout, match_objects
from layoutdiff import Layout, LayoutDiffusionPipeline, LayoutObject
from layoutdiff.data import load_dataset
from layoutdiff.errors import exit_on_error
from layoutdiff.layout import Box, Size
from layoutdiff.layout.geometry import compute_overlap
from layoutdiff.layout.vocabulary import is_stuff
from layoutdiff.perception.detector import Detector
from layoutdiff.runtime.process import configure_allocator
from layoutdiff.tiling.regions import BORDER

SECTIONS = ("street", "panorama", "small", "removals", "photos", "sizes")
ANIMALS = ("cow", "elephant", "horse", "sheep", "zebra")
STRIP_WIDTH = 1 / 32  # of the image, on each side of an edge


def measure_color_step(image: Image.Image, box: Box, margin: float = 0) -> float:
    """The mean step in 8-bit levels across the sides of `box` plus `margin`, in 4 segments per side."""
    pixels, steps = np.asarray(image, float), []
    x0, y0, x1, y1 = (round((box[i] + margin * (1 if i > 1 else -1)) * image.size[i % 2]) for i in range(4))
    for array, edges, (start, stop) in [
        (pixels, (y0, y1), (x0, x1)),
        (pixels.swapaxes(0, 1), (x0, x1), (y0, y1)),
    ]:
        width = round(STRIP_WIDTH * len(array))
        for edge in (edge for edge in edges if width <= edge <= len(array) - width):
            before, after = (
                array[row : row + width, max(start, 0) : stop].mean(0) for row in (edge - width, edge)
            )
            steps += [abs(segment.mean(0)).mean() for segment in np.array_split(after - before, 4)]
    return float(np.mean(steps))


@dataclass
class Benchmark:
    pipe: LayoutDiffusionPipeline
    output_directory: Path
    data: str | None
    count: int

    @cached_property
    def detector(self) -> Detector:
        return Detector()

    def save_grid(self, name: str, images: Sequence[Image.Image], column_count: int, size: Size) -> None:
        rows = list(batched(images, column_count))
        grid = Image.new("RGB", (column_count * (size[0] + 4) - 4, len(rows) * (size[1] + 4) - 4), "white")
        for index, image in enumerate(images):
            row, column = divmod(index, column_count)
            grid.paste(
                ImageOps.pad(image, size, color="white"), (column * (size[0] + 4), row * (size[1] + 4))
            )
        grid.save(self.output_directory / f"tiling-{name}.jpg", quality=80)

    def generate_images(
        self, name: str, layouts: Sequence[Layout], size: Size, refine: bool = True
    ) -> list[Image.Image]:
        start = time.perf_counter()
        images = self.pipe.generate_batch(layouts, 0, width=size[0], height=size[1], refine=refine).images
        print_time(
            f"{name}, {size[0]}×{size[1]}, refine={refine}", (time.perf_counter() - start) / len(layouts)
        )
        return images

    def run_street(self) -> None:
        layout = Layout(
            [
                LayoutObject("sky", (0, 0, 1, 0.25)),
                LayoutObject("building", (0, 0.08, 0.62, 0.6)),
                LayoutObject("tree", (0.6, 0.08, 1, 0.6)),
                LayoutObject("road", (0, 0.58, 1, 1)),
                LayoutObject("person", (0.1, 0.36, 0.22, 0.92)),
                LayoutObject("dog", (0.26, 0.68, 0.4, 0.93)),
                LayoutObject(
                    "car", (0.52, 0.48, 0.92, 0.88), "red" if "red" in self.pipe.config.colors else None
                ),
            ]
        )
        self.save_grid("street", self.generate_images("street", [layout] * 4, (768, 432)), 2, (640, 360))

    def run_panorama(self) -> None:
        rng = random.Random(2)
        objects = [
            LayoutObject("sky", (0, 0, 1, 0.35)),
            LayoutObject("mountain", (0, 0.15, 0.55, 0.42)),
            LayoutObject("tree", (0.6, 0.12, 1, 0.42)),
            LayoutObject("grass", (0, 0.4, 1, 1)),
        ]
        for index in range(26):
            height = rng.uniform(0.2, 0.3) + 0.06 * (index % 2)
            x, y = index / 27 + rng.uniform(0, 0.01), 0.66 + 0.3 * (index % 2)
            objects.append(LayoutObject(rng.choice(ANIMALS), (x, y - height, x + 1.2 * height / 8, y)))
        images = self.generate_images("30 objects", [Layout(objects)] * 2, (2048, 256))
        self.save_grid("panorama", images, 1, (2048, 256))

    def run_small(self) -> None:
        rng, first_images = random.Random(1), []
        layouts = [make_small_layout(rng) for _ in range(self.count)]
        offered_ids = set(map(self.pipe.config.vocabulary.find_id, self.pipe.config.labels))
        for refine in (False, True):
            images = self.generate_images("3 small objects", layouts, (512, 512), refine)
            matches: list[tuple[LayoutObject, bool]] = []
            for layout, image in zip(layouts, images, strict=True):
                things = [item for item in layout if not is_stuff(item.label)]
                matches += zip(things, match_objects(self.detector, image, things), strict=True)
            offered = [
                is_found
                for item, is_found in matches
                if self.pipe.config.vocabulary.find_id(item.label) in offered_ids
            ]
            print(f"    detected: {format_rate([is_found for _, is_found in matches])}")
            print(f"    of the classes that the model offers: {format_rate(offered)}", flush=True)
            first_images += images[:5]
        self.save_grid("small", first_images, len(first_images) // 2, (320, 320))

    def run_removals(self) -> None:
        """The unedited image is one of the same background, generated without the object."""
        rng, steps, matches, pairs = random.Random(3), [], [], []
        for seed in range(self.count // 2):
            background, (x, y) = (
                make_background(rng, ["grass", "dirt", "sand"]),
                (rng.uniform(0.12, 0.36) for _ in "xy"),
            )
            item = LayoutObject(rng.choice(ANIMALS), (x, y, x + 0.52, y + 0.5))
            original, unedited = (
                self.pipe(layout, seed).images[0] for layout in ([*background, item], background)
            )
            edited = self.pipe.edit(original, [*background, item], background, seed).images[0]
            steps.append(
                [[measure_color_step(i, item.box, m) for i in (edited, unedited)] for m in (0, BORDER)]
            )
            matches += match_objects(self.detector, edited, [item])
            pairs.append((original, edited))
        for name, (actual, reference) in zip(("box", "mask"), np.mean(steps, axis=0), strict=True):
            print(
                f"color step at the {name}'s sides: {actual:.1f} / {reference:.1f} = {actual / reference:.2f}"
            )
        print(f"removed objects still detected: {format_rate(matches)}", flush=True)
        self.save_grid("removals", [pair[row] for row in (0, 1) for pair in pairs], len(pairs), (192, 192))

    def run_photos(self) -> None:
        """Of the first images with a thing of 2% to 15% of their area: remove it, and add an animal."""
        if not self.data:
            print("photos: skipped, since --data is not given")
            return
        dataset, rng, vocabulary = (
            load_dataset(self.data, "val"),
            random.Random(4),
            self.pipe.config.vocabulary,
        )

        def list_removable(layout: Layout) -> list[LayoutObject]:
            return [item for item in layout if not is_stuff(item.label) and 0.02 <= item.area <= 0.15]

        images, seconds, removed_matches, added_matches = [], [], [], []
        indices = (index for index in range(len(dataset)) if list_removable(dataset.get_layout(index)))
        for index in islice(indices, 20):
            image, old = dataset[index]
            removed = max(list_removable(old), key=lambda item: item.area)
            old = Layout([item for item in old if item is removed or vocabulary.find_id(item.label)])
            width, height = 0.36 * min(image.size) / image.width, 0.3 * min(image.size) / image.height
            boxes = [(x, 0.93 - height, x + width, 0.93) for x in (0.05, 0.95 - width)]
            added = LayoutObject(
                rng.choice(ANIMALS), min(boxes, key=lambda box: compute_overlap(box, removed.box))
            )
            start = time.perf_counter()
            edited = self.pipe.edit(
                image, old, [*(item for item in old if item != removed), added], index
            ).images[0]
            seconds.append(time.perf_counter() - start)
            removed_match, added_match = match_objects(self.detector, edited, [removed, added])
            removed_matches.append(removed_match)
            added_matches.append(added_match)
            for item, color in [(removed, "red"), (added, "lime")]:
                ImageDraw.Draw(image).rectangle(item.to_pixels(*image.size), outline=color, width=3)
            images += [image, edited]
        print_time("a photo, one removal and one addition", float(np.mean(seconds)))
        print(f"    removed objects still detected: {format_rate(removed_matches)}")
        print(f"    added objects detected: {format_rate(added_matches)}", flush=True)
        self.save_grid("photos", images, 8, (240, 200))

    def run_sizes(self) -> None:
        for side in (256, 512, 1024, 2048):
            images = self.generate_images("one large object", [SCENE], (side, side))
        self.save_grid("large", images, 1, (1024, 1024))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.tiling", description=__doc__)
    parser.add_argument("--out", required=True, type=Path, help="the directory for the grids")
    parser.add_argument("--data", help="COCO-Stuff, for the section photos")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--draft", action="store_true", help="use the small decoder")
    parser.add_argument(
        "--count", type=int, default=16, help="layouts of small objects; half as many removals"
    )
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    args = parser.parse_args()
    configure_allocator()
    pipe = LayoutDiffusionPipeline.from_pretrained(args.model)
    pipe.draft = args.draft
    pipe(SCENE, 0)  # warm-up
    args.out.mkdir(parents=True, exist_ok=True)
    benchmark = Benchmark(pipe, args.out, args.data, args.count)
    for section in args.sections:
        getattr(benchmark, f"run_{section}")()


if __name__ == "__main__":
    with exit_on_error():
        main()
