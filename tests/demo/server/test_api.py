from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
from gradio_client import Client
from PIL import Image

from demo import limits
from layoutdiff import InputError
from tests.demo.app_process import ApiError
from tests.helpers import BEACH, get_pixels


def test_gradio_client_gets_the_librarys_image(app, reference_pipeline, tmp_path):
    client = Client(app.url, verbose=False, download_files=tmp_path, analytics_enabled=False)
    path = client.predict(
        {"objects": BEACH}, seed=3, steps=4, guidance=3, sampler="ddim", api_name="/generate"
    )
    client.close()
    assert np.array_equal(
        get_pixels(Image.open(path)), get_pixels(reference_pipeline(BEACH, 3, 4, 3, "ddim").images[0])
    )


def test_a_size_and_more_objects_than_slots(app, reference_pipeline):
    expected = reference_pipeline(BEACH * 3, 3, 2, width=80, height=64).images[0]
    actual = app.generate_image(BEACH * 3, seed=3, steps=2, width=80, height=64)
    assert actual.size == (80, 64) and np.array_equal(get_pixels(actual), get_pixels(expected))


def test_the_settings_are_optional(app):
    image = app.generate_image(BEACH)
    assert (image.format, image.size) == ("PNG", (32, 32))


@pytest.mark.parametrize(
    "layout",
    [
        [{"label": "skye", "box": [0, 0, 1, 1]}],
        [{"label": "sky", "box": [1, 0, 0, 1]}],
        BEACH * 67,
        "sky",
    ],
)
def test_an_invalid_layout_gets_the_librarys_error(app, reference_pipeline, layout):
    with pytest.raises(InputError) as expected:
        reference_pipeline(layout)
    with pytest.raises(ApiError) as actual:
        app.generate_image(layout)
    assert str(actual.value) == str(expected.value)


def test_limits(app, tiny_model):
    for settings, message in [
        ({"steps": limits.MAX_STEPS + 1}, f"from 1 to {limits.MAX_STEPS}"),
        ({"width": 2049, "height": 64}, "width must be an integer from 64 to 2048, not 2049"),
        ({"width": 2048, "height": 64, "steps": 250}, f"limit is {limits.MAX_TILE_STEPS}"),
        ({"model": str(tiny_model)}, "unknown model"),
        ({"model": "vg-256"}, "has not been downloaded"),
    ]:
        with pytest.raises(ApiError, match=message):
            app.generate_image(BEACH, **settings)
    assert app.post("call/generate", {"data": ["x" * limits.MAX_BODY_BYTES]}).status_code == 413


@pytest.mark.parametrize(
    ("route", "body", "status_code", "message"),
    [
        ("call/v2/generate", {"seed": 1}, 422, "'layout' is missing"),
        ("call/v2/generate", {"layout": BEACH, "sead": 1}, 422, "unknown key 'sead'; nearest: seed"),
        ("call/v2/generate", BEACH, 422, "must be a JSON object"),
        ("call/v2/genrate", {"layout": BEACH}, 404, "unknown endpoint 'genrate'; nearest: generate"),
        ("call/generate", {"layout": BEACH}, 422, "'data' must be a list of 8 values: layout, seed"),
        ("call/generate", {"data": [BEACH]}, 422, "'data' must be a list of 8 values: layout, seed"),
        ("call/predict", {"data": []}, 404, "unknown endpoint 'predict'"),
        ("run/predict", {"data": []}, 404, "unknown endpoint 'predict'"),
        ("queue/join", {"data": [], "fn_index": 999, "session_hash": "a"}, 422, "unknown fn_index 999"),
        ("call/v2/generate", {"layout": {"path": "a.jpg", "meta": 1}}, 422, "'meta' beside 'path'"),
        ("component_server", {}, 404, "does not serve"),
    ],
)
def test_a_malformed_request_is_told_the_cause(app, route, body, status_code, message):
    response = app.post(route, body)
    assert response.status_code == status_code and message in response.json()["detail"]


def test_a_form_content_type_and_an_unknown_event_are_told_the_cause(app):
    response = requests.post(f"{app.url}/gradio_api/call/v2/generate", data={"layout": "[]"})
    assert response.status_code == 422 and "Content-Type must be application/json" in response.text
    app.fetch_png(result_url := app.submit_job(BEACH, steps=1))
    for url in (result_url, result_url + "0"):
        response = requests.get(url, timeout=60)
        assert response.status_code == 404 and "unknown event_id" in response.text


def test_a_request_cannot_make_the_server_fetch_a_url(app, release_mirror):
    file = {"path": f"{release_mirror.url}/layout.json", "meta": {"_type": "gradio.FileData"}}
    response = app.post("call/v2/generate", {"layout": file})
    assert response.status_code == 422 and "must be uploaded" in response.text


def test_concurrent_requests_get_their_own_images_or_a_full_queue(app, reference_pipeline):
    def request_pixels(seed):
        try:
            return get_pixels(app.generate_image(BEACH[: 1 + seed % 3], seed=seed, steps=3))
        except requests.HTTPError as error:
            return error.response.text

    with ThreadPoolExecutor(40) as pool:
        results = list(pool.map(request_pixels, range(40)))
    for seed, result in enumerate(results):
        if isinstance(result, str):
            assert "Queue is full" in result
        else:
            assert np.array_equal(
                result, get_pixels(reference_pipeline(BEACH[: 1 + seed % 3], seed, 3).images[0])
            )
    assert sum(not isinstance(result, str) for result in results) >= 20


def test_files_and_memory_stay_flat(app):
    def measure_usage(seeds):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda seed: app.generate_image(BEACH, seed=seed, steps=1, guidance=1), seeds))
        return len(list(app.temporary_directory.rglob("*"))), app.process.memory_info().rss

    (file_count, rss), (final_file_count, final_rss) = measure_usage(range(70)), measure_usage(range(70, 200))
    assert final_file_count <= file_count and final_rss < rss + 30e6


def test_request_bodies_are_not_retained(app):
    def measure_rss(request_count):
        for index in range(request_count):
            with pytest.raises(ApiError):
                app.generate_image(str(index) + "x" * 10**7)
        return app.process.memory_info().rss

    rss = measure_rss(8)
    assert measure_rss(20) < rss + 100e6  # the bodies total 200 MB
