import pickle
import sys
from itertools import islice
from types import SimpleNamespace

import pytest

from demo.jobs import planning
from demo.jobs.models import ModelRegistry
from demo.jobs.request import JobRequest
from demo.jobs.worker import Worker
from tests.demo.app_process import make_edit_inputs
from tests.helpers import BEACH


@pytest.fixture
def run_job(monkeypatch, tiny_model):
    """Runs a job through a mock of `spaces`, which like the real package pickles arguments and results."""
    durations = []

    def decorate(function, duration):
        def call_on_gpu(*arguments):
            durations.append(duration(*arguments))
            for update in function(*pickle.loads(pickle.dumps(arguments))):
                yield pickle.loads(pickle.dumps(update))

        return call_on_gpu

    def run_job(planner, steps=2, max_updates=None, **inputs):
        request = JobRequest.from_inputs(worker.models, BEACH, "tiny", 5, steps, None, None)
        durations.clear()
        *_, update = islice(
            worker.run_job(lambda: planner(JobRequest(**vars(request) | inputs))), max_updates
        )
        return update, durations.copy()

    monkeypatch.setitem(sys.modules, "spaces", SimpleNamespace(GPU=decorate))
    monkeypatch.setattr("demo.jobs.worker.IS_ZERO_GPU", True)
    worker = Worker(ModelRegistry([str(tiny_model)]))
    return run_job


def test_each_kind_of_job_runs_through_spaces(run_job, tmp_path):
    update, durations = run_job(planning.plan_generation)
    assert update["images"][0]["metadata"]["seed"] == 5 and len(durations) == 1
    for planner, key in [(planning.plan_reroll, "images"), (planning.plan_attention, "attention")]:
        result, durations = run_job(planner, **make_edit_inputs(update["images"][0], tmp_path))
        assert key in result and len(durations) == 1


def test_the_duration_grows_with_the_job(run_job):
    small, long, variations = (
        run_job(planner, steps, max_updates=1)[1][0]
        for planner, steps in [
            (planning.plan_generation, 2),
            (planning.plan_generation, 25),
            (planning.plan_variations, 25),
        ]
    )
    assert small < long < variations < 60  # ZeroGPU's default


def test_an_invalid_request_uses_no_quota(run_job):
    update, durations = run_job(planning.plan_reroll)
    assert update["is_error"] and not durations
