"""Assembly of a denoiser from a model and layouts, and sampling with it."""

from collections.abc import Iterator, Sequence
from functools import cache

import torch
from torch import Tensor

from layoutdiff.config import Sampling
from layoutdiff.diffusion.guidance import ALL_SIGMAS, GuidedDenoiser
from layoutdiff.diffusion.noise_skip import Predictor, add_noise_skip
from layoutdiff.diffusion.registry import SAMPLERS
from layoutdiff.layout import Layout
from layoutdiff.model import Condition, encode_colors, layout_tensors, make_inpainting_context
from layoutdiff.pipeline.model import LoadedModel
from layoutdiff.pipeline.seeds import create_noise_source
from layoutdiff.runtime.runner import Runner
from layoutdiff.tiling.inpainting import InpaintingConstraint


def run_sampler(
    model: LoadedModel,
    layouts: Sequence[Layout],
    seeds: Sequence[int],
    sampling: Sampling,
) -> Iterator[Tensor]:
    """The sampler's successive estimates [B, C, side, side]."""
    a, sampler = model.config.architecture, SAMPLERS[sampling.sampler]
    denoise = create_denoiser(model, layouts, sampling)

    draw_noise = create_noise_source(seeds, (a.channels, a.side, a.side), model.device)
    sigmas = sampler.get_sigmas(denoise.schedule, sampling.steps)
    x = draw_noise() / denoise.schedule.get_alpha(sigmas[0])  # the network's first input is unit noise
    return sampler.sample(denoise, x, sigmas, draw_noise)


def create_denoiser(
    model: LoadedModel,
    layouts: Sequence[Layout],
    sampling: Sampling,
    constraint: InpaintingConstraint | None = None,
) -> GuidedDenoiser:
    """Both guidance branches receive an edit's inpainting context, as they did in training."""
    config, sampler = model.config, SAMPLERS[sampling.sampler]
    context = make_inpainting_context(constraint.known, constraint.mask == 0) if constraint else None
    aspect_ratio = constraint.aspect_ratio if constraint else 1.0

    def bind_layouts(
        runner: Runner, has_noise_skip: bool, rows: Sequence[Layout], scale: float = 1.0
    ) -> Predictor:
        @cache  # on first use, since the settings may never need this predictor
        def get_condition() -> Condition:
            contexts = None if context is None else torch.cat([context] * (len(rows) // len(context)))
            classes, boxes = layout_tensors(rows, config, aspect_ratio)
            colors, scales = encode_colors(rows, config), torch.full((len(rows),), scale)
            return runner.compute_condition(classes, boxes, colors, contexts, scales)

        def predict(x: Tensor, t: Tensor) -> Tensor:
            return runner(x, t, get_condition())

        return add_noise_skip(predict) if has_noise_skip else predict

    predict_guide = None
    if model.guide_runner and config.guide:
        predict_guide = bind_layouts(model.guide_runner, config.guide.noise_skip, layouts)
    has_noise_skip, empty_layouts = config.architecture.noise_skip, [Layout()] * len(layouts)
    predict_distilled = None
    if config.architecture.guidance_input:
        predict_distilled = bind_layouts(model.runner, has_noise_skip, layouts, sampling.guidance_scale)
    uses_interval = sampler.uses_guidance_interval or config.architecture.guidance_input
    return GuidedDenoiser(
        schedule=sampler.create_schedule(config.prediction),
        predict_conditional=bind_layouts(model.runner, has_noise_skip, layouts),
        predict_both=bind_layouts(model.runner, has_noise_skip, [*layouts, *empty_layouts]),
        predict_guide=predict_guide,
        scale=sampling.guidance_scale,
        interval=sampling.guidance_interval if uses_interval else ALL_SIGMAS,
        autoguidance=sampling.autoguidance,
        clips=sampler.clips_pixels and config.autoencoder is None,
        predict_distilled=predict_distilled,
    )
