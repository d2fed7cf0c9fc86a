"""The two ways to generate some of a layout's objects: in a whole scene, or in a real image.

Both show the network what it saw in fine-tuning: a large part of an image, with all of its objects.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from PIL import Image
from torch import Tensor

from layoutdiff.autoencoder import tensor_to_images
from layoutdiff.config import Sampling
from layoutdiff.layout import Layout, Size
from layoutdiff.layout.geometry import crop_objects
from layoutdiff.pipeline import EditRequest, LayoutDiffusionPipeline
from layoutdiff.pipeline.canvas import CanvasSampler
from layoutdiff.pipeline.progress import Task, stream_results
from layoutdiff.pipeline.results import attach_metadata, get_final_result
from layoutdiff.tiling.changes import plan_changes
from layoutdiff.tiling.inpainting import InpaintingConstraint
from layoutdiff.tiling.regions import Region

MIN_CROP = 0.5  # of the image's longer side
MASK_BORDER = 0.05  # of the crop; narrower than an edit's, to leave the neighbors as they are labelled


@dataclass
class Scene:
    """The network generates the whole image as one square canvas, so a repair needs no encoder."""

    pipe: LayoutDiffusionPipeline
    sampling: Sampling
    layout: Layout
    size: Size
    has_detail_pass: bool
    canvas: Tensor | None = None

    def generate_objects(self, indices: Sequence[int], seed: int) -> Image.Image:
        """The first call also generates the background."""
        task = self._generate_image(CanvasSampler(self.pipe, self.sampling, seed), indices, seed)
        return get_final_result(stream_results(task, [seed], has_previews=False)).images[0]

    def _generate_image(
        self, sampler: CanvasSampler, indices: Sequence[int], seed: int
    ) -> Task[list[Image.Image]]:
        shape, known = (sampler.side, sampler.side), self.canvas
        if known is None:
            known = torch.zeros(1, self.pipe.config.architecture.channels, *shape, device=self.pipe.device)
            mask = torch.ones(1, 1, *shape)
        else:
            regions = _plan_regions(self.pipe, self.layout, indices, self.size, min_crop=math.inf)
            mask = torch.stack([region.make_mask(shape) for region in regions]).amax(dim=0)
        constraint = InpaintingConstraint(known, mask.to(known.device), self.size[0] / self.size[1])
        enlarged = canvas = yield from sampler.sample(
            sampler.create_denoiser(self.layout, shape, constraint=constraint), shape
        )
        if self.has_detail_pass:
            enlarged = yield from sampler.add_detail(canvas, self.layout, self.size)
        (image,) = tensor_to_images((yield from sampler.decode_enlarged(enlarged, canvas)))
        image, is_repair = image.resize(self.size, Image.Resampling.LANCZOS), self.canvas is not None
        attach_metadata(image, self.layout, seed, self.pipe.name, self.sampling, sampler.decoder, is_repair)
        self.canvas = canvas
        return [image]


@dataclass
class InpaintedImage:
    """Each object is inpainted in a crop of its own, and every other pixel is kept."""

    pipe: LayoutDiffusionPipeline
    sampling: Sampling
    layout: Layout
    image: Image.Image

    def generate_objects(self, indices: Sequence[int], seed: int) -> Image.Image:
        regions = _plan_regions(self.pipe, self.layout, indices, self.image.size, MIN_CROP)
        results = self.pipe.stream_edit(EditRequest(self.image, self.layout, regions), seed, self.sampling)
        self.image = get_final_result(results).images[0]
        return self.image


def _plan_regions(
    pipe: LayoutDiffusionPipeline, layout: Layout, indices: Sequence[int], size: Size, min_crop: float
) -> list[Region]:
    regions = []
    for change in plan_changes(layout.objects, layout.objects, indices, pipe.config.vocabulary):
        box_side = max((change.box[i + 2] - change.box[i]) * size[i] for i in (0, 1))
        crop_factor = max(change.crop_factor, min_crop * max(size) / box_side)
        region = Region.from_change(change._replace(crop_factor=crop_factor), size)
        objects = crop_objects(change.objects, region.window.to_box(size[::-1]))
        regions.append(replace(region, layout=Layout(objects), border=(MASK_BORDER, MASK_BORDER)))
    return regions
