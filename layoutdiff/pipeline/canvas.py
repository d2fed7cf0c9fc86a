"""Sampling, enlarging and decoding a canvas: a map in the network's space, of any size."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from layoutdiff.config import SAMPLERS, Sampling
from layoutdiff.diffusion.samplers import Denoiser
from layoutdiff.layout import Layout, Size
from layoutdiff.pipeline.model import LoadedModel
from layoutdiff.pipeline.progress import Task, Update, run_subtask
from layoutdiff.pipeline.sampling import create_denoiser
from layoutdiff.tiling.colors import transfer_colors
from layoutdiff.tiling.inpainting import InpaintingConstraint, blend_denoiser, constrain_denoiser
from layoutdiff.tiling.shapes import DETAIL_OVERLAP, DETAIL_STEP_FRACTION, TILE_OVERLAP, get_detail_shape
from layoutdiff.tiling.tiles import Tile, create_tiles, tile_denoiser
from layoutdiff.tiling.windows import Shape, Window, blend_windows, list_windows, make_hann_weight, resize_map

DETAIL_SIGMA = 1.3  # at higher levels, an object that is larger than a tile disintegrates
MIN_VISIBILITY, MIN_DETAIL_VISIBILITY = 0.6, 0.1  # a detail pass starts with the objects in position
AUTOENCODER_WINDOW, AUTOENCODER_OVERLAP = 512, 1 / 8  # in pixels; bounds the autoencoder's memory


class CanvasSampler:
    """The passes of one image. They draw their noise in sequence from one CPU generator."""

    def __init__(self, model: LoadedModel, sampling: Sampling, seed: int) -> None:
        self.model, self.sampling, self.generator = model, sampling, torch.Generator().manual_seed(seed)
        self.side = model.config.architecture.side
        self.stride = model.config.image_size // self.side  # pixels per cell
        self.decoder: str | None = None  # of the final pixels

    def create_denoiser(
        self,
        layout: Layout,
        shape: Shape,
        is_detail: bool = False,
        constraint: InpaintingConstraint | None = None,
    ) -> Denoiser:
        slot_count = self.model.config.architecture.max_objects
        windows = list_windows(shape, self.side, DETAIL_OVERLAP if is_detail else TILE_OVERLAP)
        visibility = MIN_DETAIL_VISIBILITY if is_detail else MIN_VISIBILITY
        tiles = [
            tile for window in windows for tile in create_tiles(layout, window, shape, slot_count, visibility)
        ]

        def create_batch_denoiser(batch: Sequence[Tile]) -> Denoiser:
            cropped = None
            if constraint:
                known, mask = (torch.cat([tile.window.crop(x) for tile in batch]) for x in constraint[:2])
                cropped = constraint._replace(known=known, mask=mask)
            return create_denoiser(self.model, [tile.layout for tile in batch], self.sampling, cropped)

        denoise = tile_denoiser(tiles, create_batch_denoiser, self.model.batch_size)
        return constrain_denoiser(blend_denoiser(denoise, constraint), constraint) if constraint else denoise

    def sample(
        self,
        denoise: Denoiser,
        shape: Shape,
        initial: Tensor | None = None,
        sigmas: Sequence[float] | None = None,
    ) -> Task[Tensor]:
        """From pure noise, or from `initial` with noise of level DETAIL_SIGMA (SDEdit, Meng et al. 2022).

        Without `initial`, `sigmas` replaces the sampler's levels.
        """
        config, sampler = self.model.config, SAMPLERS[self.sampling.sampler]
        schedule = sampler.create_schedule(config.prediction)

        def draw_noise() -> Tensor:
            noise = torch.randn(1, config.architecture.channels, *shape, generator=self.generator)
            return noise.to(self.model.device)

        if initial is None:
            sigmas = sigmas or sampler.get_sigmas(schedule, self.sampling.steps)
            x = draw_noise() / schedule.get_alpha(sigmas[0])
        else:
            schedule.sigma_max = DETAIL_SIGMA  # spacings of discrete timesteps ignore it, hence the filter
            sigmas = sampler.get_sigmas(schedule, max(round(DETAIL_STEP_FRACTION * self.sampling.steps), 2))
            sigmas = [sigma for sigma in sigmas if sigma < 1.001 * DETAIL_SIGMA]
            x = initial + sigmas[0] * draw_noise()
        for step, clean in enumerate(sampler.sample(denoise, x, sigmas, draw_noise), start=1):
            preview = partial(self.model.render_preview, clean) if initial is None else None
            yield Update(min(step / (len(sigmas) - 1), 1), preview)  # dpm-solver yields once more
        return clean

    def add_detail(self, canvas: Tensor, layout: Layout, size: Size) -> Task[Tensor]:
        """Enlarge `canvas` to the resolution of `size`. Interpolating it directly needs no encoder."""
        if not (shape := get_detail_shape(self.model.config, canvas.shape[2:], size)):
            return canvas
        denoise = self.create_denoiser(layout, shape, is_detail=True)
        return (yield from self.sample(denoise, shape, resize_map(canvas, shape)))

    def encode(self, pixels: Tensor) -> Tensor:
        shape, parts = (pixels.shape[2] // self.stride, pixels.shape[3] // self.stride), []
        if len(windows := self._list_autoencoder_windows(shape)) == 1:
            return self.model.autoencoder.encode(pixels.to(self.model.device))
        for window in windows:
            z = self.model.autoencoder.encode(window.scale(self.stride).crop(pixels).to(self.model.device))
            parts.append((window, z, make_hann_weight(*z.shape[2:])))
        return blend_windows(parts, shape)

    def decode(self, canvas: Tensor, draft: bool = False) -> Task[Tensor]:
        """Pixels [1, 3, H, W], decoded by windows."""
        rows, columns = canvas.shape[2:]
        windows = self._list_autoencoder_windows((rows, columns))
        parts = []
        for index, window in enumerate(windows):
            yield Update(index / len(windows), decoding=not draft)
            pixels, decoder = self.model.decode(window.crop(canvas), draft)
            self.decoder = self.decoder if draft else decoder
            parts.append((window.scale(self.stride), pixels, make_hann_weight(*pixels.shape[2:])))
        return blend_windows(parts, (self.stride * rows, self.stride * columns)).clamp(-1, 1)

    def decode_enlarged(self, enlarged: Tensor, base: Tensor, draft: bool = False) -> Task[Tensor]:
        """With the colors of `base`, since interpolated latents and guided tiles both shift them."""
        pixels = yield from self.decode(enlarged, draft)
        if enlarged is base:
            return pixels
        reference = yield from run_subtask(self.decode(base, draft=True), (1, 1))
        return transfer_colors(pixels, reference)

    def _list_autoencoder_windows(self, shape: Shape) -> list[Window]:
        return list_windows(shape, AUTOENCODER_WINDOW // self.stride, AUTOENCODER_OVERLAP)
