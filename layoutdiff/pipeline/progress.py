"""Progress and previews of a job. Closing its generator cancels it."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from PIL import Image

from layoutdiff.pipeline.results import Result

PREVIEW_INTERVAL = 0.1  # the minimum, in seconds of sampling
SAMPLING_TO_PREVIEW_RATIO = 10  # of their times; a small model's step costs little more than its preview


class Update(NamedTuple):
    fraction: float
    render_preview: Callable[[], Image.Image] | None = None
    decoding: bool = False  # the final decoder runs next


type Task[T] = Generator[Update, None, T]
type Interval = tuple[float, float]


def split_progress(costs: Sequence[float]) -> list[Interval]:
    """Consecutive intervals of [0, 1], in proportion to `costs`."""
    total = sum(costs)
    return list(pairwise(cost / total for cost in accumulate(costs, initial=0))) if costs else []


def map_updates[T](task: Task[T], transform: Callable[[Update], Update]) -> Task[T]:
    while True:
        try:
            update = next(task)
        except StopIteration as stop:
            return stop.value
        yield transform(update)


def run_subtask[T](task: Task[T], interval: Interval) -> Task[T]:
    start, end = interval
    return map_updates(task, lambda update: update._replace(fraction=start + (end - start) * update.fraction))


def stream_results(task: Task[list[Image.Image]], seeds: list[int], has_previews: bool) -> Iterator[Result]:
    """A Result per update, and then the final images.

    Previews are rate-limited, except for the one that stays on screen during the decoding.
    """
    next_preview_time = time.monotonic()
    while True:
        try:
            update = next(task)
        except StopIteration as stop:
            yield Result(stop.value, seeds)
            return
        images, start_time = [], time.monotonic()
        if has_previews and update.render_preview and (update.decoding or start_time >= next_preview_time):
            images, now = [update.render_preview()], time.monotonic()
            next_preview_time = now + max(PREVIEW_INTERVAL, SAMPLING_TO_PREVIEW_RATIO * (now - start_time))
        yield Result(images, seeds, min(round(update.fraction, 6), 0.99), update.decoding)
