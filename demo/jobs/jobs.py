"""The work behind the page's buttons.

A job is plain data, which ZeroGPU sends to another process. It yields an update for each preview, and can be
cancelled at each.
"""

import copy
import json
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import ClassVar

from PIL import Image, ImageOps

from demo.jobs.messages import ViewerUpdate, encode_data_url, encode_viewer_image, make_progress_update
from demo.jobs.models import ModelRegistry
from demo.jobs.request import JobRequest
from layoutdiff import LayoutDiffusionPipeline
from layoutdiff.attention_maps import attention_maps
from layoutdiff.io.png import METADATA_KEY
from layoutdiff.layout.drawing import make_layout_strip
from layoutdiff.pipeline import EditRequest, ImageRequest, Result

DRAFT_MESSAGE = (
    "The autoencoder could not be loaded, so the small built-in decoder drew this, a little softer."
)
HEAT_MAP_COLORS = {"black": "#10082e", "mid": "#c8327d", "white": "#fff34d"}
HEAT_MAP_ALPHA = 185


@dataclass(frozen=True)
class Job:
    request: JobRequest
    step_count: int  # steps times tiles, as estimated
    needs_encoder: ClassVar = False

    def run(self, models: ModelRegistry) -> Iterator[ViewerUpdate]:
        raise NotImplementedError

    def get_pipeline(self, models: ModelRegistry) -> LayoutDiffusionPipeline:
        """With the request's decoder. A shallow copy shares the networks, and affects no other job."""
        pipeline, decoder = models.get_pipeline(self.request.model), self.request.decoder
        if decoder is None:
            return pipeline
        pipeline = copy.copy(pipeline)
        pipeline.decoders, pipeline.draft = copy.copy(pipeline.decoders), decoder == "small"
        if not pipeline.draft:
            pipeline.decoder = decoder
        return pipeline

    def make_final_update(
        self, images: list[Image.Image], pipeline: LayoutDiffusionPipeline, start_time: float
    ) -> ViewerUpdate:
        message = f"Done in {time.perf_counter() - start_time:.1f} s on {pipeline.device.type.upper()}."
        if not pipeline.draft and any(json.loads(image.info[METADATA_KEY])["draft"] for image in images):
            message += f" {DRAFT_MESSAGE}"
        return {"images": [encode_viewer_image(image) for image in images], "status_message": message}


@dataclass(frozen=True)
class GenerationJob(Job):
    image_request: ImageRequest
    seeds: list[int]
    has_previews: bool

    def run(self, models: ModelRegistry) -> Iterator[ViewerUpdate]:
        """Batches of one, so that each image is exactly the one that its seed gives alone."""
        pipeline, start_time, count = self.get_pipeline(models), time.perf_counter(), len(self.seeds)
        images: list[Image.Image] = []
        for index, seed in enumerate(self.seeds):
            message = f"Painting {index + 1} of {count}…" if count > 1 else "Painting…"
            results = pipeline.stream_request(
                self.image_request, seed, self.request.sampling, self.has_previews
            )
            images += yield from _report_progress(results, models, pipeline, message, index, count)
        yield self.make_final_update(images, pipeline, start_time)


@dataclass(frozen=True)
class BuildUpJob(Job):
    def run(self, models: ModelRegistry) -> Iterator[ViewerUpdate]:
        request, pipeline, start_time = self.request, self.get_pipeline(models), time.perf_counter()
        results = pipeline.stream_build_up(request.layout, request.seed, request.sampling, previews=True)
        images = yield from _report_progress(results, models, pipeline, "Painting…")
        strip = encode_data_url(make_layout_strip(request.layout.get_prefixes(), images))
        yield self.make_final_update(images[-1:], pipeline, start_time) | {"strip": strip}


@dataclass(frozen=True)
class EditJob(Job):
    edit: EditRequest
    needs_encoder: ClassVar = True

    def run(self, models: ModelRegistry) -> Iterator[ViewerUpdate]:
        pipeline, start_time = self.get_pipeline(models), time.perf_counter()
        results = pipeline.stream_edit(self.edit, self.request.seed, self.request.sampling, previews=True)
        images = yield from _report_progress(results, models, pipeline, "Repainting…")
        yield self.make_final_update(images, pipeline, start_time)


@dataclass(frozen=True)
class AttentionJob(Job):
    """For the first object of the request's layout."""

    image: Image.Image
    needs_encoder: ClassVar = True

    def run(self, models: ModelRegistry) -> Iterator[ViewerUpdate]:
        layout = self.request.layout
        weights = attention_maps(self.get_pipeline(models), self.image, layout)[0]
        normalized = (weights - weights.min()) / (weights.max() - weights.min()).clamp(min=1e-9)
        # Colors, because an overlay that only darkens is invisible on a dark image.
        heat_map = ImageOps.colorize(Image.fromarray((255 * normalized).byte().numpy()), **HEAT_MAP_COLORS)  # type: ignore[arg-type]
        heat_map.putalpha(HEAT_MAP_ALPHA)
        label, share = layout[0].label, f"{weights.max():.0%}"
        message = f"Yellow is where the model attends to “{label}”: up to {share} of its attention."
        yield {"attention": encode_data_url(heat_map), "status_message": message}


def _report_progress(
    results: Iterator[Result],
    models: ModelRegistry,
    pipeline: LayoutDiffusionPipeline,
    message: str,
    index: int = 0,
    count: int = 1,
) -> Generator[ViewerUpdate, None, list[Image.Image]]:
    """For part `index` of a job's `count`. Returns its images.

    The decoder is loaded only when it is due, so that a preview is on screen during its download.
    """
    for result in results:
        if result.progress < 1:
            yield make_progress_update(result.images, message, (index + result.progress) / count)
        if result.decoding and not pipeline.draft and not models.is_decoder_loaded(pipeline):
            yield from models.load_decoder(pipeline).stream_progress()
    return result.images
