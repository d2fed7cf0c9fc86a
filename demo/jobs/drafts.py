"""Live mode's drafts: a few unguided steps and the small decoder, within a time budget.

Drafts run beside the worker's job, not in its queue, so neither waits for the other.
"""

import asyncio
import math
import statistics
import threading
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from PIL import Image

from demo import limits
from demo.jobs.request import JobRequest
from demo.jobs.zero_gpu import IS_ZERO_GPU
from layoutdiff import InputError, Layout, LayoutDiffusionPipeline
from layoutdiff.config import SAMPLERS, Sampling
from layoutdiff.pipeline import ImageRequest, make_seeds
from layoutdiff.pipeline.canvas import CanvasSampler
from layoutdiff.tiling.shapes import TILE_OVERLAP, get_base_shape
from layoutdiff.tiling.windows import Shape, list_windows

BUDGET_SECONDS = 0.19  # with the round trip and the browser's work, 4 frames per second
# Live mode starts on up to this time for the fewest steps. It has no margin, unlike BUDGET_SECONDS, because
# other work on the machine only ever lengthens a measurement.
MAX_FAST_SECONDS = 1 / 4
MAX_DRAFT_SECONDS = 1.5  # a slower model has no live mode
MAX_STEPS, MIN_TILED_STEPS = 4, 2
# By step count, for a network that was trained with the perceptual loss. Its estimate is sharp below σ = 10,
# so a draft is the beginning of the full image's path. Other networks need a whole run of MAX_STEPS.
PARTIAL_SIGMAS = {1: [7.0], 2: [50.0, 4.5], 3: [50.0, 5.0, 1.8], 4: [50.0, 6.0, 2.5, 1.0]}
PARTIAL_CONTRAST = {1: 1.5, 2: 1.25, 3: 1.15, 4: 1.1}  # in place of guidance, which takes a second pass
MEAN_LEVEL = 105  # of a photo's 8-bit pixels
SLOWDOWN_WINDOW = 7
MEASUREMENT_COUNT = 3  # per call of `measure_speed`
REMEASUREMENT_INTERVAL_STEPS = 100  # so that measuring a slow model takes at most 1% of the time


@dataclass
class DraftSpeed:
    """The shortest times observed for one tile, so that a busy moment does not count against a model."""

    side: int  # of a tile
    min_steps: int
    step_seconds: float = math.inf
    decoding_seconds: float = math.inf
    sample_count: int = 0
    last_sample_time: float = -math.inf  # by time.monotonic
    # Of the latest drafts, relative to those times. A browser or a job may share the cores.
    slowdowns: deque[float] = field(default_factory=lambda: deque([1.0], SLOWDOWN_WINDOW))

    @property
    def tile_shape(self) -> Shape:
        return self.side, self.side

    @property
    def is_available(self) -> bool:
        return self.estimate_seconds(self.min_steps, self.tile_shape) <= MAX_DRAFT_SECONDS

    @property
    def is_fast(self) -> bool:
        return self.estimate_seconds(self.min_steps, self.tile_shape) <= MAX_FAST_SECONDS

    @property
    def needs_measurement(self) -> bool:
        """Only a fast result is final. Any other may be from a busy moment."""
        if self.sample_count < MEASUREMENT_COUNT:
            return True
        if self.step_seconds > MAX_DRAFT_SECONDS:
            return time.monotonic() - self.last_sample_time > REMEASUREMENT_INTERVAL_STEPS * self.step_seconds
        return not self.is_fast

    def estimate_seconds(self, steps: int, shape: Shape) -> float:
        tile_count, area = len(list_windows(shape, self.side, TILE_OVERLAP)), math.prod(shape) / self.side**2
        return steps * tile_count * self.step_seconds + area * self.decoding_seconds

    def record_sample(
        self, steps: int, shape: Shape, sampling_seconds: float, decoding_seconds: float
    ) -> None:
        if shape == self.tile_shape:
            self.step_seconds = min(self.step_seconds, sampling_seconds / steps)
            self.decoding_seconds = min(self.decoding_seconds, decoding_seconds)
            self.sample_count, self.last_sample_time = self.sample_count + 1, time.monotonic()
        self.slowdowns.append((sampling_seconds + decoding_seconds) / self.estimate_seconds(steps, shape))

    def plan_draft(self, shape: Shape) -> tuple[Shape, int]:
        """The canvas and the steps. If the tiles of `shape` exceed the budget, one square stands for them."""
        budget_seconds = BUDGET_SECONDS / statistics.median(self.slowdowns)
        for canvas_shape, min_steps in [
            (shape, max(self.min_steps, MIN_TILED_STEPS)),
            (self.tile_shape, self.min_steps),
        ]:
            for steps in range(MAX_STEPS, min_steps - 1, -1):
                if self.estimate_seconds(steps, canvas_shape) <= budget_seconds:
                    return canvas_shape, steps
        return self.tile_shape, self.min_steps


class DraftScheduler:
    """One draft at a time, in order of arrival. A client has one waiting request at most: its latest."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._latest_requests: dict[str, object] = {}
        self._request_count = 0

    @asynccontextmanager
    async def take_turn(self, client_id: str) -> AsyncIterator[bool]:
        """Yields False if the request is dropped, because it is stale or too many are waiting."""
        if self._request_count >= limits.MAX_DRAFT_REQUESTS:
            yield False
            return
        self._latest_requests[client_id] = request = object()
        self._request_count += 1
        try:
            async with self._lock:
                yield self._latest_requests.get(client_id) is request
        finally:
            self._request_count -= 1
            if self._latest_requests.get(client_id) is request:
                del self._latest_requests[client_id]


class Drafter:
    def __init__(self) -> None:
        self.scheduler = DraftScheduler()
        self._speeds: WeakKeyDictionary[LayoutDiffusionPipeline, DraftSpeed] = WeakKeyDictionary()
        self._measurement_lock = threading.Lock()

    def measure_speed(self, pipeline: LayoutDiffusionPipeline) -> DraftSpeed:
        speed = self._get_speed(pipeline)
        if IS_ZERO_GPU:  # where each draft would wait for a GPU and use the client's quota
            return speed
        with self._measurement_lock:
            for _ in range(MEASUREMENT_COUNT):
                if not speed.needs_measurement:
                    break
                self._sample_image(pipeline, Layout(), 0, speed.tile_shape, 1)
                if speed.step_seconds > MAX_DRAFT_SECONDS:
                    break  # perhaps the warm-up, which the next call will show
        return speed

    def render_draft(self, pipeline: LayoutDiffusionPipeline, request: JobRequest) -> Image.Image:
        """From the initial noise of the full image, unless one square stands for its tiles."""
        config, speed = pipeline.config, self._get_speed(pipeline)
        if not speed.is_available:
            raise InputError(f"model {request.model!r} has no live mode on this server")
        size = ImageRequest.from_arguments(config, request.layout).size
        shape, steps = speed.plan_draft(get_base_shape(config, size))
        return self._sample_image(pipeline, request.layout, make_seeds(request.seed, 1)[0], shape, steps)

    def _get_speed(self, pipeline: LayoutDiffusionPipeline) -> DraftSpeed:
        unmeasured = DraftSpeed(
            pipeline.config.architecture.side, 1 if _has_sharp_estimates(pipeline) else MAX_STEPS
        )
        return self._speeds.setdefault(pipeline, unmeasured)

    def _sample_image(
        self, pipeline: LayoutDiffusionPipeline, layout: Layout, seed: int, shape: Shape, steps: int
    ) -> Image.Image:
        start_time, is_partial = time.perf_counter(), _has_sharp_estimates(pipeline)
        sampler = CanvasSampler(pipeline, Sampling("ddim" if is_partial else "dpm-solver++", steps, 1), seed)
        sigmas = [*PARTIAL_SIGMAS[steps], 0] if is_partial else None
        updates = sampler.sample(sampler.create_denoiser(layout, shape), shape, sigmas=sigmas)
        (last_update,) = deque(updates, maxlen=1)
        decoding_time = time.perf_counter()
        assert last_update.render_preview is not None
        image = last_update.render_preview()
        durations = decoding_time - start_time, time.perf_counter() - decoding_time
        self._get_speed(pipeline).record_sample(steps, shape, *durations)
        gain = PARTIAL_CONTRAST[steps] if is_partial else 1
        return image.point(lambda value: MEAN_LEVEL + gain * (value - MEAN_LEVEL))


def _has_sharp_estimates(pipeline: LayoutDiffusionPipeline) -> bool:
    return SAMPLERS[pipeline.config.sampling.sampler].needs_perceptual_loss
