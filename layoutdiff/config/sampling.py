"""Sampling settings."""

from dataclasses import replace
from typing import Annotated

from pydantic import AfterValidator, Field

from layoutdiff.config.validation import Integer, Number, config_dataclass
from layoutdiff.diffusion.registry import SAMPLERS, get_sampler

MAX_STEPS = 1000
MAX_GUIDANCE = 30
MAX_SEED = 2**32 - 1

Scale = Annotated[Number, Field(ge=0, le=MAX_GUIDANCE)]
Sigma = Annotated[Number, Field(ge=0)]


def _validate_sampler(name: str) -> str:
    get_sampler(name)
    return name


@config_dataclass
class Sampling:
    """A model's config holds its defaults; docs/samplers.md explains these."""

    sampler: Annotated[str, AfterValidator(_validate_sampler)] = "dpm-solver++"
    steps: Annotated[Integer, Field(ge=1, le=MAX_STEPS)] = SAMPLERS["dpm-solver++"].default_steps
    guidance_scale: Scale = 2.0
    guidance_interval: tuple[Sigma, Sigma] = (1.0, 120.0)  # for some samplers, and for distilled guidance
    autoguidance: Scale = 0.0  # weight of the step away from the guide's prediction, if there is a guide

    def override(
        self,
        sampler: str | None = None,
        steps: int | None = None,
        guidance_scale: float | None = None,
        autoguidance: float | None = None,
    ) -> "Sampling":
        """A copy with the arguments that are not None. A different sampler uses its own default steps."""
        sampler = self.sampler if sampler is None else str(sampler).strip().lower()
        if steps is None:
            steps = self.steps if sampler == self.sampler else get_sampler(sampler).default_steps
        scale = self.guidance_scale if guidance_scale is None else guidance_scale
        w = self.autoguidance if autoguidance is None else autoguidance
        return replace(self, sampler=sampler, steps=steps, guidance_scale=scale, autoguidance=w)


PAPER_SAMPLING = Sampling("dpm-solver", steps=25, guidance_scale=2.0)
