import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from demo import limits
from demo.jobs import drafts
from demo.jobs.drafts import Drafter, DraftScheduler, DraftSpeed
from demo.jobs.request import JobRequest
from layoutdiff import InputError, Layout, LayoutDiffusionPipeline
from tests.helpers import BEACH, get_pixels


def run_requests(client_ids):
    """The indices of the requests that get a turn, in order. All arrive while the first one runs."""
    scheduler, served_indices = DraftScheduler(), []

    async def request_turn(index, client_id):
        async with scheduler.take_turn(client_id) as has_turn:
            if has_turn:
                served_indices.append(index)
                await asyncio.sleep(0)

    async def request_all():
        await asyncio.gather(*(request_turn(*item) for item in enumerate(client_ids)))

    with ThreadPoolExecutor() as pool:  # Playwright may be running a loop in this thread
        pool.submit(asyncio.run, request_all()).result()
    return served_indices


def test_a_clients_stale_requests_are_dropped_and_delay_no_other_client():
    assert run_requests("aaaabaaca") == [0, 4, 7, 8]


def test_requests_beyond_the_limit_are_dropped():
    assert run_requests(map(str, range(100))) == list(range(limits.MAX_DRAFT_REQUESTS))


@pytest.mark.parametrize(
    ("step_seconds", "shape", "expected", "is_fast", "is_available"),
    [
        (0.003, (32, 57), ((32, 57), 4), True, True),
        (0.03, (32, 32), ((32, 32), 4), True, True),
        (0.025, (32, 43), ((32, 43), 2), True, True),
        (0.03, (32, 57), ((32, 32), 4), True, True),
        (0.1, (32, 32), ((32, 32), 1), True, True),
        (0.2, (32, 32), ((32, 32), 1), True, True),
        (0.5, (32, 57), ((32, 32), 1), False, True),
        (5, (32, 32), ((32, 32), 1), False, False),
    ],
)
def test_the_draft_follows_from_the_measured_speed(step_seconds, shape, expected, is_fast, is_available):
    speed = DraftSpeed(32, 1, step_seconds, decoding_seconds=0.03)
    assert (speed.plan_draft(shape), speed.is_fast, speed.is_available) == (
        expected,
        is_fast,
        is_available,
    )


def test_a_busy_machine_gets_fewer_steps_but_keeps_live_mode():
    speed = DraftSpeed(32, 1)
    for slowdown, expected_steps in [(1, 4), (2, 2), (9, 1), (1, 4)]:
        for _ in range(drafts.SLOWDOWN_WINDOW):
            speed.record_sample(2, (32, 32), slowdown * 0.06, slowdown * 0.03)
        assert speed.is_fast and speed.plan_draft((32, 32)) == ((32, 32), expected_steps)


@pytest.mark.parametrize("size", [None, (64, 64)])
def test_a_draft_is_the_librarys_unguided_image_of_that_seed(reference_pipeline, monkeypatch, size):
    monkeypatch.setattr(drafts, "MAX_DRAFT_SECONDS", 1e6)
    monkeypatch.setattr(drafts, "BUDGET_SECONDS", 1e6)
    config, drafter = reference_pipeline.config, Drafter()
    drafter.measure_speed(reference_pipeline)
    draft = drafter.render_draft(
        reference_pipeline, JobRequest("tiny", config, Layout(BEACH, size), 5, config.sampling)
    )
    expected = reference_pipeline(BEACH, 5, drafts.MAX_STEPS, guidance_scale=1).images[0]
    assert abs(get_pixels(draft) - get_pixels(expected)).max() <= 1 < np.ptp(get_pixels(draft))


@pytest.mark.parametrize("budget_seconds", [0, 1e6], ids=["one step", "most steps"])
def test_the_starters_draft_has_edges_and_resembles_its_seeds_image(monkeypatch, budget_seconds):
    monkeypatch.setattr(drafts, "MAX_DRAFT_SECONDS", 1e6)
    monkeypatch.setattr(drafts, "BUDGET_SECONDS", budget_seconds)
    pipeline, drafter = LayoutDiffusionPipeline.from_pretrained("starter"), Drafter()
    layout, config = (
        Layout([{"label": "grass", "box": [0, 0, 1, 1]}, {"label": "zebra", "box": [0.1, 0.2, 0.9, 0.9]}]),
        pipeline.config,
    )
    drafter.measure_speed(pipeline)
    draft, other_draft = (
        get_pixels(
            drafter.render_draft(pipeline, JobRequest("starter", config, layout, seed, config.sampling))
        )
        for seed in (0, 1)
    )
    assert abs(np.diff(draft[80:160, 80:180], axis=1)).mean() > 6  # stripes; the posterior's mean has none
    image = get_pixels(pipeline(layout, 0, 4).images[0])
    correlation, other_correlation = (
        np.corrcoef(d.ravel(), image.ravel())[0, 1] for d in (draft, other_draft)
    )
    assert correlation > other_correlation + 0.05


def test_a_slow_model_is_measured_once_per_call_and_not_for_ever(reference_pipeline, monkeypatch):
    monkeypatch.setattr(drafts, "MAX_DRAFT_SECONDS", 0)
    monkeypatch.setattr(drafts, "REMEASUREMENT_INTERVAL_STEPS", 1e9)
    drafter = Drafter()
    assert [drafter.measure_speed(reference_pipeline).sample_count for _ in range(5)] == [1, 2, 3, 3, 3]


@pytest.mark.parametrize(("step_seconds", "idle_seconds"), [(0.5, 0), (5, 501)])
def test_a_measurement_on_a_busy_machine_is_not_final(step_seconds, idle_seconds):
    speed = DraftSpeed(32, 1)
    for _ in range(drafts.MEASUREMENT_COUNT):
        speed.record_sample(1, (32, 32), step_seconds, 0.03)
    assert not speed.is_fast and speed.needs_measurement == (idle_seconds == 0)
    speed.last_sample_time -= idle_seconds
    assert speed.needs_measurement
    speed.record_sample(1, (32, 32), 0.1, 0.03)
    assert speed.is_fast and not speed.needs_measurement


def test_zero_gpu_has_no_drafts(reference_pipeline, monkeypatch):
    monkeypatch.setattr(drafts, "IS_ZERO_GPU", True)
    config, drafter = reference_pipeline.config, Drafter()
    assert not drafter.measure_speed(reference_pipeline).is_available
    with pytest.raises(InputError, match="no live mode"):
        drafter.render_draft(
            reference_pipeline, JobRequest("tiny", config, Layout(BEACH), 5, config.sampling)
        )
