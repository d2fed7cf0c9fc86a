"""Classifier-free guidance and autoguidance, as a denoiser for the samplers."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from layoutdiff.diffusion.noise_skip import Predictor
from layoutdiff.diffusion.samplers import Estimate
from layoutdiff.diffusion.schedule import Schedule

ALL_SIGMAS = (0.0, math.inf)
MAX_DISTILLED_SCALE = 6.0  # a network with `guidance_input` is trained on scales from 1 to this


@dataclass(frozen=True)
class GuidedDenoiser:
    """ε = (1 − s)·ε(empty) + s·ε(layout), and likewise for a velocity.

    A distilled network (Meng et al. 2023) takes s as an input, and predicts that sum in one pass.

    Autoguidance (Karras et al. 2024) adds w·(ε(layout) − the guide's ε(layout)). A weaker network
    makes the same errors, but larger, so extrapolating away from it removes part of them.
    """

    schedule: Schedule
    predict_conditional: Predictor  # B rows, given the layouts
    predict_both: Predictor  # 2B rows: given the layouts, and then given empty layouts
    predict_guide: Predictor | None
    scale: float  # s
    interval: tuple[float, float]  # the noise levels at which s applies
    autoguidance: float  # w
    clips: bool  # clamp the estimate to [−1, 1]
    predict_distilled: Predictor | None = None  # B rows, given the layouts and s

    def __call__(self, x: Tensor, sigma: float) -> Estimate:
        inputs, channels = self.schedule.get_alpha(sigma) * x, x.shape[1]
        t = torch.full((len(x),), self.schedule.get_time(sigma), device=x.device)

        if not self.is_guided(sigma):
            prediction = output = self.predict_conditional(inputs, t)
        elif predict := self.get_one_pass_predictor():
            prediction = output = predict(inputs, t)
        else:
            output, unconditional = self.predict_both(torch.cat([inputs] * 2), t.repeat(2)).chunk(2)
            prediction = torch.lerp(unconditional, output, self.scale)
        prediction = prediction[:, :channels]
        w = self.autoguidance * min(self.scale, 1)  # otherwise a scale of 0 would still follow the layout
        if self.predict_guide and w:
            guide_output = self.predict_guide(inputs, t)
            prediction = prediction + w * (output[:, :channels] - guide_output[:, :channels])

        clean = self.schedule.predict_clean(x, sigma, prediction)
        variance_weight = output[:, channels:] if output.shape[1] > channels else None
        return Estimate(clean.clamp(-1, 1) if self.clips else clean, variance_weight)

    def get_one_pass_predictor(self) -> Predictor | None:
        """`predict_distilled`, if the network was trained on this `scale`."""
        return self.predict_distilled if 1 < self.scale <= MAX_DISTILLED_SCALE else None

    def is_guided(self, sigma: float) -> bool:
        """Guidance costs a second pass, and helps most at intermediate noise (Kynkäänniemi et al. 2024)."""
        # A scale below 1 is meant to weaken the layout, so it applies at every level.
        low, high = self.interval
        return self.scale < 1 or (self.scale > 1 and low <= sigma <= high)
