"""When jobs load the autoencoder, and what happens if they cannot."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from demo.jobs import jobs, planning
from demo.jobs.models import ModelRegistry
from demo.jobs.request import JobRequest
from demo.jobs.worker import Worker
from layoutdiff import Layout
from layoutdiff.errors import DownloadError
from tests.demo.app_process import make_edit_inputs
from tests.demo.autoencoders import save_tiny_autoencoder
from tests.helpers import BEACH, create_pipeline, create_tiny_config


@pytest.fixture
def hub_mock(monkeypatch, tmp_path):
    """Serves a tiny autoencoder in place of Stable Diffusion's."""
    save_tiny_autoencoder(tmp_path / "autoencoder")
    hub = SimpleNamespace(is_online=True, request_count=0)

    def fetch_hub_model(*_):
        hub.request_count += 1
        if not hub.is_online:
            raise DownloadError("no connection")
        return tmp_path / "autoencoder"

    monkeypatch.setattr("layoutdiff.autoencoder.latent.fetch_hub_model", fetch_hub_model)
    monkeypatch.setattr("layoutdiff.autoencoder.latent.RETRY_DELAYS", (0,))
    return hub


def create_worker(config, directory):
    create_pipeline(config).save_pretrained(directory / "latent")
    return Worker(ModelRegistry([str(directory / "latent")]))


def run_job(worker, planner, **inputs):
    request = replace(JobRequest.from_inputs(worker.models, BEACH, "latent", 0, 2, None, None), **inputs)
    *_, update = worker.run_job(lambda: planner(request))
    return update


def test_a_model_with_its_own_decoder_fetches_the_autoencoder_only_to_edit(hub_mock, tmp_path, serve_models):
    worker = create_worker(create_tiny_config(latent=True), tmp_path)
    with serve_models(worker.models) as server:
        assert server.generate_image(BEACH, steps=2).size == (128, 128)
    (image,) = run_job(worker, planning.plan_generation)["images"]
    assert hub_mock.request_count == 0 and not image["metadata"]["draft"]

    (edited_image,) = run_job(worker, planning.plan_reroll, **make_edit_inputs(image, tmp_path))["images"]
    assert hub_mock.request_count == 1 and edited_image["metadata"]["edited"]


@pytest.mark.parametrize("planner", ["plan_generation", "plan_build_up"])
@pytest.mark.parametrize("size", [None, (192, 128)])
def test_a_preview_precedes_the_autoencoders_download(hub_mock, tmp_path, planner, size):
    worker = create_worker(replace(create_tiny_config(latent=True), decoder=None), tmp_path)
    request = JobRequest.from_inputs(worker.models, BEACH, "latent", 0, 2, None, None)
    updates = worker.run_job(lambda: getattr(planning, planner)(replace(request, layout=Layout(BEACH, size))))
    assert "preview" in next(updates) and hub_mock.request_count == 0
    *_, update = updates
    assert update["images"][0]["metadata"]["decoder"] == "autoencoder"


@pytest.mark.parametrize(("decoder", "expected_count"), [("model", 0), ("autoencoder", 1)])
def test_a_loaded_decoder_is_not_loaded_again(hub_mock, tmp_path, monkeypatch, decoder, expected_count):
    worker = create_worker(create_tiny_config(latent=True), tmp_path)
    monkeypatch.setattr(worker.models, "load_decoder", load_decoder := Mock(wraps=worker.models.load_decoder))
    assert len(run_job(worker, planning.plan_variations, decoder=decoder)["images"]) == 4
    assert load_decoder.call_count == expected_count


def test_offline_a_draft_is_announced_and_the_autoencoder_is_retried(hub_mock, tmp_path):
    worker = create_worker(replace(create_tiny_config(latent=True), decoder=None), tmp_path)
    hub_mock.is_online = False
    update = run_job(worker, planning.plan_generation)
    assert jobs.DRAFT_MESSAGE in update["status_message"]
    edit_inputs = make_edit_inputs(update["images"][0], tmp_path)
    assert (
        "needs the autoencoder: no connection"
        in run_job(worker, planning.plan_reroll, **edit_inputs)["status_message"]
    )

    hub_mock.is_online = True
    update = run_job(worker, planning.plan_generation)
    assert jobs.DRAFT_MESSAGE not in update["status_message"] and not update["images"][0]["metadata"]["draft"]
    assert "images" in run_job(worker, planning.plan_reroll, **edit_inputs)
