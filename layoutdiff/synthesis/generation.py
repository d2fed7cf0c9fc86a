"""One verified image: generate a layout, inpaint its rejected boxes again, or drop it for another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from layoutdiff.config import MAX_SEED, Sampling
from layoutdiff.data import LayoutDataset
from layoutdiff.layout import Layout
from layoutdiff.layout.geometry import compute_overlap
from layoutdiff.pipeline import LayoutDiffusionPipeline
from layoutdiff.synthesis.layouts import LayoutSampler, Plan
from layoutdiff.synthesis.rendering import InpaintedImage, Scene
from layoutdiff.synthesis.report import Tally
from layoutdiff.synthesis.samples import mark_as_generated
from layoutdiff.synthesis.settings import SynthesisSettings
from layoutdiff.synthesis.verifier import Verifier

REPAIR_ROUNDS = 3
ALWAYS_REPAIRED_COUNT = 3  # an image with more rejected boxes is dropped if they are over half of its boxes


class Sample(NamedTuple):
    image: Image.Image | None  # None if every layout was dropped
    tally: Tally


@dataclass
class Synthesizer:
    pipe: LayoutDiffusionPipeline
    sampling: Sampling
    dataset: LayoutDataset
    verifier: Verifier | None
    settings: SynthesisSettings

    def __post_init__(self) -> None:
        self.layout_sampler = LayoutSampler(self.dataset)

    def generate_sample(self, index: int, max_attempts: int) -> Sample:
        """Image `index` depends on no other, so neither resuming nor the process count changes it."""
        tally, sampler = Tally(), self.layout_sampler
        sample_plan = sampler.sample_scene if self.settings.mode == "scene" else sampler.sample_inpainting
        for attempt in range(max_attempts):
            rng = np.random.default_rng([self.settings.seed, index, attempt])
            plan = sample_plan(rng)
            if image := self._generate_verified_image(plan, tally, rng):
                source_id = self.dataset.get_id(plan.source_index)
                mark_as_generated(image, self.settings.mode, source_id, plan.generated_indices, tally)
                return Sample(image, tally)
            tally.dropped_count += 1
        return Sample(None, tally)

    def _generate_verified_image(
        self, plan: Plan, tally: Tally, rng: np.random.Generator
    ) -> Image.Image | None:
        """The image once all of its boxes pass, or None."""
        renderer, layout, pending = self._create_renderer(plan), plan.layout, plan.generated_indices
        for repair_count in range(REPAIR_ROUNDS + 1):
            image = renderer.generate_objects(pending, seed=int(rng.integers(MAX_SEED + 1)))
            if not self.verifier:
                return image
            # A detail pass changes every box.
            indices = range(len(layout)) if self.settings.detail else _find_overlapping(layout, pending)
            decisions = self.verifier.classify_boxes(image, [layout[index] for index in indices])
            classes = dict(zip(indices, decisions, strict=True))
            if repair_count:
                tally.redone_count += len(pending)
            else:
                tally.add_decisions((layout[index].label, classes[index]) for index in pending)
            if not (pending := [index for index in indices if classes[index] != layout[index].label]):
                return image
            if len(pending) > max(ALWAYS_REPAIRED_COUNT, len(layout) / 2):
                break
        return None

    def _create_renderer(self, plan: Plan) -> Scene | InpaintedImage:
        if self.settings.mode == "scene":
            size = self.dataset.get_size(plan.source_index)
            return Scene(self.pipe, self.sampling, plan.layout, size, self.settings.detail)
        image = self.dataset.load_image(plan.source_index)
        image.info.clear()  # the camera's metadata does not describe the result
        image = ImageOps.mirror(image) if plan.is_mirrored else image
        return InpaintedImage(self.pipe, self.sampling, plan.layout, image)


def _find_overlapping(layout: Layout, indices: Sequence[int]) -> list[int]:
    """The objects that inpainting those at `indices` can change, including themselves."""
    boxes = [layout[index].box for index in indices]
    return [i for i, item in enumerate(layout) if any(compute_overlap(item.box, box) for box in boxes)]
