"""Cancellation and concurrency. A job with ENDLESS_SEED ends only if it is cancelled, on any hardware."""

import threading
import time
from contextlib import contextmanager

import pytest
import requests
from gradio_client import Client

from demo import limits
from demo.jobs.models import ModelRegistry
from tests.demo.app_process import ApiError, wait_until
from tests.demo.browsers import open_chromium_page
from tests.helpers import BEACH

ENDLESS_SEED, FAILING_SEED = 1001, 1002


class InstrumentedStream:
    """Wraps a pipeline's `stream`."""

    def __init__(self, stream):
        self.stream, self.started_seeds, self.active_count, self.is_shut_down = stream, [], 0, False
        self.step_gate = threading.Lock()  # while a test holds it, an endless job is stuck inside a step
        self.is_in_step = False

    def __call__(self, layouts, seeds, *arguments, **options):
        self.started_seeds += seeds
        if seeds == [FAILING_SEED]:
            raise RuntimeError("out of device memory")
        results = list(self.stream(layouts, seeds, *arguments, **options))
        self.active_count += 1
        try:
            while seeds == [ENDLESS_SEED] and not self.is_shut_down:
                self.is_in_step = True
                with self.step_gate:
                    self.is_in_step = False
                time.sleep(0.05)
                yield results[0]
            yield from results
        finally:
            self.active_count -= 1

    def wait_for_active_count(self, expected):
        wait_until(lambda: self.active_count == expected, timeout=30)


@pytest.fixture(scope="module")
def pipeline_and_server(tiny_model, serve_models):
    models = ModelRegistry([str(tiny_model)])
    with serve_models(models) as server:
        yield models.get_pipeline("tiny"), server


@pytest.fixture
def server(pipeline_and_server):
    return pipeline_and_server[1]


@pytest.fixture
def stream(pipeline_and_server, monkeypatch):
    pipeline, _ = pipeline_and_server
    monkeypatch.setattr(pipeline, "stream", stream := InstrumentedStream(pipeline.stream))
    yield stream
    stream.is_shut_down = True


@contextmanager
def run_endless_api_job(server, stream):
    """The client disconnects on exit."""
    with requests.get(server.submit_job(BEACH, seed=ENDLESS_SEED, steps=2), stream=True):
        stream.wait_for_active_count(1)
        yield


@pytest.fixture(scope="module")
def queue_page(pipeline_and_server, chromium):
    with open_chromium_page(chromium, pipeline_and_server[1].url) as app_page:
        yield app_page


def get_queue_size(server):
    return requests.get(f"{server.url}/gradio_api/queue/status").json()["queue_size"]


def start_endless_page_job(app_page):
    app_page.set_field("seed", ENDLESS_SEED)
    app_page.run_job("Generate", until="Painting")
    return app_page


def test_stop_and_a_closed_tab_end_the_job(server, stream, open_page):
    app_page = open_page(server)
    app_page.set_field("steps", 2)
    for end_job in (lambda: app_page.run_job("Stop", until="Stopped."), app_page.page.close):
        start_endless_page_job(app_page)
        assert stream.active_count == 1
        end_job()
        stream.wait_for_active_count(0)
    assert server.generate_image(BEACH, steps=1).size == (32, 32)


def test_a_history_image_ends_the_job_and_agrees_with_the_controls(stream, queue_page):
    queue_page.reset_page()
    queue_page.set_field("seed", 5)
    queue_page.run_job("Generate")
    expected = queue_page.fetch_bytes(".image")
    queue_page.click_button("Lone tree")
    start_endless_page_job(queue_page).click(".history button")
    stream.wait_for_active_count(0)
    assert queue_page.fetch_bytes(".image") == expected
    assert queue_page.get_objects() == BEACH and queue_page.get_field("seed") == "5"


def test_a_full_queue_is_reported_and_stop_still_works(server, stream, queue_page):
    queue_page.set_field("seed", 1)
    with run_endless_api_job(server, stream):
        result_urls = [server.submit_job(BEACH, steps=1) for _ in range(limits.MAX_QUEUE_SIZE)]
        queue_page.run_job("Generate", until="busy")
    server.fetch_png(result_urls[-1])

    start_endless_page_job(queue_page)
    result_urls = [server.submit_job(BEACH, steps=1) for _ in range(limits.MAX_QUEUE_SIZE)]
    queue_page.run_job("Stop", until="Stopped.")
    server.fetch_png(result_urls[-1])


def test_drafts_do_not_wait_for_another_clients_job_and_stale_full_images_never_start(
    server, stream, queue_page
):
    queue_page.reset_page()
    queue_page.set_field("seed", 5)
    queue_page.run_job("Generate")
    queue_page.set_live(True)
    queue_page.click_button("sea")
    with run_endless_api_job(server, stream):
        for _ in range(3):
            with queue_page.page.expect_request("**/call/run_job/*"):
                queue_page.press_keys("ArrowUp")
            assert queue_page.get_image().format == "JPEG"
        wait_until(lambda: get_queue_size(server) == 1)
    queue_page.wait_for_text("Done")
    queue_page.set_live(False)
    assert stream.started_seeds == [5, ENDLESS_SEED, 5]


def test_an_api_job_ends_when_its_client_disconnects(server, stream):
    with run_endless_api_job(server, stream):
        assert stream.started_seeds == [ENDLESS_SEED]
    stream.wait_for_active_count(0)


def test_an_api_job_ends_when_gradio_client_cancels_it(server, stream):
    client = Client(server.url, verbose=False, analytics_enabled=False)
    job = client.submit(BEACH, ENDLESS_SEED, api_name="/generate")
    stream.wait_for_active_count(1)
    wait_until(lambda: job.status().code.name == "PROCESSING")
    job.cancel()
    stream.wait_for_active_count(0)


def test_a_queued_job_is_dropped_when_its_client_disconnects(server, stream):
    with run_endless_api_job(server, stream):
        requests.get(server.submit_job(BEACH, seed=1), stream=True).close()
        wait_until(lambda: get_queue_size(server) == 0)
    server.generate_image(BEACH, seed=2)
    assert stream.started_seeds == [ENDLESS_SEED, 2]


def test_a_cancelled_job_ends_and_its_last_step_does_not_overlap_the_next_job(server, stream):
    fn_index = requests.get(f"{server.url}/config").json()["dependencies"][-1]["id"]
    call = {"fn_index": fn_index, "session_hash": "session"}
    event = server.post("queue/join", call | {"data": [BEACH, ENDLESS_SEED, *[None] * 6]}).json()
    stream.wait_for_active_count(1)
    with stream.step_gate:
        wait_until(lambda: stream.is_in_step)
        threading.Thread(target=server.post, args=["cancel", call | event], daemon=True).start()
        result_url = server.submit_job(BEACH, seed=1)
        time.sleep(0.5)  # for the next job to start, if it wrongly can
        assert stream.started_seeds == [ENDLESS_SEED]
    stream.wait_for_active_count(0)
    server.fetch_png(result_url)


@pytest.mark.parametrize("route", ["run/generate", "api/generate", "run/predict"])
def test_no_route_bypasses_the_queue(server, stream, route):
    job_endpoints = [
        endpoint
        for endpoint in requests.get(f"{server.url}/config").json()["dependencies"]
        if endpoint["api_name"] in ("generate", "run_job", "open_file", "load_model")
    ]
    assert len(job_endpoints) == 4
    for endpoint in job_endpoints:
        response = server.post(route, {"fn_index": endpoint["id"], "data": [BEACH] * len(endpoint["inputs"])})
        assert response.status_code == 404 and "join the queue" in response.text
    assert not stream.started_seeds


def test_an_unexpected_error_is_reported_with_its_cause(server, stream):
    with pytest.raises(ApiError, match="RuntimeError: out of device memory"):
        server.generate_image(BEACH, seed=FAILING_SEED)
    assert server.generate_image(BEACH).size == (32, 32)
