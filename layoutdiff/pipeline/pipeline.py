"""The pipeline's public methods."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, groupby
from typing import Any

from PIL import Image
from torch import Tensor

from layoutdiff.autoencoder import tensor_to_images
from layoutdiff.config import MAX_STEPS, Sampling, validate_integer
from layoutdiff.errors import InputError
from layoutdiff.io.download import Progress
from layoutdiff.layout import Layout
from layoutdiff.pipeline.canvas import CanvasSampler
from layoutdiff.pipeline.editing import EditRequest, apply_edit, generate_stages
from layoutdiff.pipeline.generation import ImageRequest, generate_tiled, validate_layout
from layoutdiff.pipeline.model import LoadedModel
from layoutdiff.pipeline.progress import Task, Update, stream_results
from layoutdiff.pipeline.results import ProgressCallback, Result, attach_metadata, get_final_result
from layoutdiff.pipeline.sampling import run_sampler
from layoutdiff.pipeline.seeds import make_seeds

DECODING_STEPS = 2  # the final decoding's share of an image's progress


class LayoutDiffusionPipeline(LoadedModel):
    def __call__(
        self,
        layout: Any,
        seed: int | None = None,
        num_inference_steps: int | None = None,
        guidance_scale: float | None = None,
        sampler: str | None = None,
        num_images: int = 1,
        *,
        width: int | None = None,
        height: int | None = None,
        refine: bool | None = None,
        progress: ProgressCallback | None = None,
    ) -> Result:
        """Images of one layout. Image i has the seed `seed + i`; None draws a seed at random.

        The size is `width` and `height`, else the layout's own, else the model's. `refine` generates each
        small object in its own crop; by default, if there is a size or too many objects for one pass.
        """
        request = ImageRequest.from_arguments(self.config, layout, width, height, refine)
        seeds = make_seeds(seed, num_images)
        sampling = self._resolve_sampling(sampler, num_inference_steps, guidance_scale)
        return self._collect_images([request] * len(seeds), seeds, sampling, progress)

    def generate_batch(
        self,
        layouts: Iterable[Any],
        seed: int | None = None,
        num_inference_steps: int | None = None,
        guidance_scale: float | None = None,
        sampler: str | None = None,
        *,
        width: int | None = None,
        height: int | None = None,
        refine: bool | None = None,
        progress: ProgressCallback | None = None,
    ) -> Result:
        """Image i is that of `layouts[i]` with the seed `seed + i`. All are validated first."""
        requests = []
        for index, layout in enumerate(layouts):
            try:
                requests.append(ImageRequest.from_arguments(self.config, layout, width, height, refine))
            except InputError as error:
                raise InputError(f"layouts[{index}]: {error}") from None
        seeds = make_seeds(seed, len(requests), "the number of layouts")
        sampling = self._resolve_sampling(sampler, num_inference_steps, guidance_scale)
        return self._collect_images(requests, seeds, sampling, progress)

    def edit(
        self,
        image: Image.Image,
        old_layout: Any,
        new_layout: Any,
        seed: int | None = None,
        num_inference_steps: int | None = None,
        guidance_scale: float | None = None,
        sampler: str | None = None,
        reroll: Collection[int] = (),
        *,
        width: int | None = None,
        height: int | None = None,
        offset: tuple[int, int] | None = None,
        progress: ProgressCallback | None = None,
    ) -> Result:
        """Inpaint where the layouts differ, and the objects of `new_layout` indexed by `reroll`.

        Every pixel further than `regions.BORDER` from those boxes is kept. A larger `width` or `height`
        extends the image, whose top left corner is then at `offset`; by default it is centered.
        """
        sampling = self._resolve_sampling(sampler, num_inference_steps, guidance_scale)
        request = EditRequest.from_arguments(
            self.config, image, old_layout, new_layout, reroll, width, height, offset
        )
        return get_final_result(self.stream_edit(request, seed, sampling), progress)

    def build_up(
        self,
        layout: Any,
        seed: int | None = None,
        num_inference_steps: int | None = None,
        guidance_scale: float | None = None,
        sampler: str | None = None,
        *,
        progress: ProgressCallback | None = None,
    ) -> Result:
        """A scene that gains one object per image, at the model's size. Each continues the one before."""
        sampling = self._resolve_sampling(sampler, num_inference_steps, guidance_scale)
        return get_final_result(self.stream_build_up(layout, seed, sampling), progress)

    def generate(
        self, layouts: Sequence[Layout], seeds: Sequence[int], sampling: Sampling
    ) -> Iterator[Image.Image]:
        """One pass per layout and seed, always at the model's size, computed `batch_size` at a time."""
        for start in range(0, len(layouts), self.batch_size):
            batch = slice(start, start + self.batch_size)
            yield from get_final_result(self.stream(layouts[batch], seeds[batch], sampling)).images

    def stream(
        self,
        layouts: Sequence[Layout],
        seeds: Sequence[int],
        sampling: Sampling,
        previews: bool = False,
    ) -> Iterator[Result]:
        """One batch: its progress, with previews of its first image if requested, and then its images."""
        layouts = [self.config.validate_layout(layout) for layout in layouts]

        def generate_images() -> Task[list[Image.Image]]:
            for step, clean in enumerate(self.sample(layouts, seeds, sampling), start=1):
                fraction = step / (sampling.steps + DECODING_STEPS)
                yield Update(fraction, partial(self.render_preview, clean), decoding=step == sampling.steps)
            pixels, decoder = self.decode(clean)
            images = tensor_to_images(pixels)
            for image, layout, seed in zip(images, layouts, seeds, strict=True):
                attach_metadata(image, layout, seed, self.name, sampling, decoder, is_edit=False)
            return images

        return stream_results(generate_images(), list(seeds), previews)

    def stream_request(
        self, request: ImageRequest, seed: int, sampling: Sampling, previews: bool = False
    ) -> Iterator[Result]:
        """One image of any size: its progress, and then the image."""
        if not request.is_tiled:
            return self.stream([request.layout], [seed], sampling, previews)

        def generate_image() -> Task[list[Image.Image]]:
            sampler, (width, height) = CanvasSampler(self, sampling, seed), request.size
            image = yield from generate_tiled(sampler, request)
            fields = {"width": width, "height": height, "refine": request.refine}
            attach_metadata(
                image, request.layout, seed, self.name, sampling, sampler.decoder, False, **fields
            )
            return [image]

        return stream_results(generate_image(), [seed], previews)

    def generate_requests(
        self,
        requests: Sequence[ImageRequest],
        seeds: Sequence[int],
        sampling: Sampling,
        progress: ProgressCallback | None = None,
    ) -> Iterator[Image.Image]:
        """One image per request and seed. A batch consists of whole images, or of one image's tiles."""
        for is_tiled, indices in groupby(range(len(requests)), lambda index: requests[index].is_tiled):
            for batch in batched(indices, 1 if is_tiled else self.batch_size):
                if is_tiled:
                    results = self.stream_request(requests[batch[0]], seeds[batch[0]], sampling)
                else:
                    layouts = [requests[index].layout for index in batch]
                    results = self.stream(layouts, [seeds[index] for index in batch], sampling)
                for result in results:
                    if progress:
                        progress((batch[0] + len(batch) * result.progress) / len(requests))
                yield from result.images

    def stream_edit(
        self, request: EditRequest, seed: int | None, sampling: Sampling, previews: bool = False
    ) -> Iterator[Result]:
        (seed,) = make_seeds(seed, 1)

        def edit_image() -> Task[list[Image.Image]]:
            image = yield from apply_edit(sampler := CanvasSampler(self, sampling, seed), request)
            if request.regions:
                attach_metadata(image, request.layout, seed, self.name, sampling, sampler.decoder, True)
            return [image]

        return stream_results(edit_image(), [seed], previews)

    def stream_build_up(
        self, layout: Any, seed: int | None, sampling: Sampling, previews: bool = False
    ) -> Iterator[Result]:
        layouts, (seed,) = validate_layout(layout, self.config).get_prefixes(), make_seeds(seed, 1)

        def generate_images() -> Task[list[Image.Image]]:
            images = yield from generate_stages(sampler := CanvasSampler(self, sampling, seed), layouts)
            for index, (image, stage) in enumerate(zip(images, layouts, strict=True)):
                attach_metadata(image, stage, seed, self.name, sampling, sampler.decoder, is_edit=index > 0)
            return images

        return stream_results(generate_images(), [seed] * len(layouts), previews)

    def sample(self, layouts: Sequence[Layout], seeds: Sequence[int], sampling: Sampling) -> Iterator[Tensor]:
        """The sampler's successive estimates [B, C, side, side], not decoded."""
        return run_sampler(self, layouts, seeds, sampling)

    @property
    def decoder(self) -> str:
        """The decoder of final images: "model", the default if the model has its own, or "autoencoder"."""
        return self.decoders.selected

    @decoder.setter
    def decoder(self, name: str) -> None:
        self.decoders.select(name)

    def load_decoder(self, progress: Progress | None = None) -> None:
        """Load `decoder` now, or raise. Afterwards no image falls back to a draft."""
        if self.needs_autoencoder:
            self.autoencoder.load(progress)

    def _collect_images(
        self,
        requests: list[ImageRequest],
        seeds: list[int],
        sampling: Sampling,
        progress: ProgressCallback | None,
    ) -> Result:
        return Result(list(self.generate_requests(requests, seeds, sampling, progress)), seeds)

    def _resolve_sampling(self, sampler: str | None, steps: int | None, scale: float | None) -> Sampling:
        if steps is not None:  # `Sampling` would report it as "steps"
            validate_integer("num_inference_steps", steps, 1, MAX_STEPS)
        return self.config.sampling.override(sampler, steps, scale)
