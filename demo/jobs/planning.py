"""From a request to a job. A `plan_*` function refuses whatever it can before the job takes the device."""

import math
from collections.abc import Callable
from dataclasses import replace

from PIL import Image

from demo import limits
from demo.jobs.jobs import AttentionJob, BuildUpJob, EditJob, GenerationJob, Job
from demo.jobs.request import JobRequest
from layoutdiff import InputError, Layout
from layoutdiff.config import validate_integer
from layoutdiff.io.images import load_image
from layoutdiff.pipeline import EditRequest, ImageRequest, make_seeds
from layoutdiff.pipeline.generation import estimate_costs
from layoutdiff.tiling.changes import TOLERANCE, match_objects


def plan_generation(
    request: JobRequest,
    image_count: int = 1,
    width: int | None = None,
    height: int | None = None,
    has_previews: bool = True,
) -> Job:
    image_request = ImageRequest.from_arguments(request.config, request.layout, width, height, request.refine)
    tile_count = sum(estimate_costs(request.config, image_request)) if image_request.is_tiled else 1
    step_count = image_count * _validate_step_count(tile_count, request)
    return GenerationJob(
        request, step_count, image_request, make_seeds(request.seed, image_count), has_previews
    )


def plan_variations(request: JobRequest) -> Job:
    return plan_generation(request, limits.VARIATION_COUNT)


def plan_build_up(request: JobRequest) -> Job:
    if not request.layout:
        raise InputError("draw a box first")
    return BuildUpJob(request, _validate_step_count(len(request.layout), request))


def plan_edit(request: JobRequest, reroll: tuple[int, ...] = ()) -> Job:
    image = _load_current_image(request)
    edit = EditRequest.from_arguments(request.config, image, request.image_layout, request.layout, reroll)
    if not edit.regions:
        raise InputError("the boxes are still the picture's own; add, move, relabel or delete one first")
    return EditJob(request, _validate_step_count(sum(edit.estimate_costs(request.config)), request), edit)


def plan_reroll(request: JobRequest) -> Job:
    # Always a random seed: the image's own seed would generate the same object again.
    return plan_edit(replace(request, seed=None), (_get_selected_index(request),))


def plan_attention(request: JobRequest) -> Job:
    """The layout is the selected object, and as many of the image's other objects as the network takes."""
    index, config = _get_selected_index(request), request.config
    indices = match_objects(
        request.image_layout.objects, request.layout.objects, config.vocabulary, TOLERANCE
    )
    if index not in indices:
        label = request.layout[index].label
        raise InputError(f"“{label}” is not in the picture yet; press Apply changes or Generate first")
    others = sorted((request.layout[i] for i in indices if i != index), key=lambda item: -item.area)
    layout = Layout([request.layout[index], *others[: config.architecture.max_objects - 1]])
    return AttentionJob(replace(request, layout=layout), 1, _load_current_image(request))


PLANNERS: dict[str, Callable[[JobRequest], Job]] = {
    "generate": plan_generation,
    "variations": plan_variations,
    "build_up": plan_build_up,
    "edit": plan_edit,
    "reroll": plan_reroll,
    "attention": plan_attention,
}


def _validate_step_count(tile_count: float, request: JobRequest) -> int:
    if (step_count := math.ceil(tile_count * request.sampling.steps)) > limits.MAX_TILE_STEPS:
        raise InputError(
            f"this job needs about {step_count} tile steps, and the server's limit is "
            f"{limits.MAX_TILE_STEPS}; reduce steps, the size or the number of objects"
        )
    return step_count


def _get_selected_index(request: JobRequest) -> int:
    if request.selected_index is None:
        raise InputError("select a box first")
    return validate_integer("selected_index", request.selected_index, 0, len(request.layout) - 1)


def _load_current_image(request: JobRequest) -> Image.Image:
    if request.image_path is None:
        raise InputError("there is no picture yet; generate one, or open a photo")
    return load_image(request.image_path, max_pixels=limits.MAX_IMAGE_PIXELS)
