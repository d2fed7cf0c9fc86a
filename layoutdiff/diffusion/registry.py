"""The samplers by name, with everything that differs between them. A new sampler is one entry here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from layoutdiff.diffusion import samplers, spacing
from layoutdiff.diffusion.schedule import ContinuousTime, DiscreteTime, RectifiedFlow, Schedule
from layoutdiff.errors import make_unknown_name_error


@dataclass(frozen=True)
class Sampler:
    sample: samplers.SampleFunction
    get_sigmas: Callable[[Schedule, int], list[float]]
    default_steps: int
    uses_guidance_interval: bool = False  # otherwise every step is guided
    clips_pixels: bool = True  # clamp a pixel model's estimate to [−1, 1] at every step
    needs_perceptual_loss: bool = False  # in training; other networks' estimates are too smooth for it
    noise_schedule: type[Schedule] = DiscreteTime  # for a network that predicts the noise

    def create_schedule(self, prediction: str) -> Schedule:
        return RectifiedFlow() if prediction == "velocity" else self.noise_schedule()


SAMPLERS = {
    "dpm-solver++": Sampler(
        samplers.sample_dpm_solver_2m,
        spacing.get_karras_sigmas,
        default_steps=13,
        uses_guidance_interval=True,
    ),
    "dpm-solver": Sampler(
        samplers.sample_dpm_solver,
        spacing.get_dpm_solver_sigmas,
        default_steps=25,
        clips_pixels=False,
        noise_schedule=ContinuousTime,
    ),
    "ddim": Sampler(samplers.sample_ddim, spacing.get_ddim_sigmas, default_steps=25),
    "ddpm": Sampler(samplers.sample_ddpm, spacing.get_ddpm_sigmas, default_steps=200),
    "sde-dpm-solver++": Sampler(
        partial(samplers.sample_dpm_solver_2m, stochastic=True),
        spacing.get_karras_sigmas,
        default_steps=16,
        uses_guidance_interval=True,
    ),
    "renoise": Sampler(
        samplers.sample_renoise,
        spacing.get_flow_sigmas,
        default_steps=10,
        needs_perceptual_loss=True,
    ),
    "late-renoise": Sampler(
        partial(samplers.sample_renoise, max_sigma=1.5),
        spacing.get_flow_sigmas,
        default_steps=8,
        uses_guidance_interval=True,
        needs_perceptual_loss=True,
    ),
}


def get_sampler(name: str) -> Sampler:
    if name not in SAMPLERS:
        raise make_unknown_name_error("sampler", name, SAMPLERS)
    return SAMPLERS[name]
