import gc
import os

import pytest
from hypothesis import settings

from layoutdiff.errors import DownloadError
from layoutdiff.io.hub import fetch_hub_model
from layoutdiff.runtime.process import configure_allocator
from tests.helpers import SHARED, create_tiny_pipeline, serve_files, skip_unless_ci, write_shapes


def pytest_configure(config):
    configure_allocator()
    gc.set_threshold(100_000)  # each full collection visits all of torch, transformers and gradio
    # Workers inherit this. With one thread per core in each, their OpenMP pools would contend.
    if worker_count := getattr(config.option, "numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", str(max(os.cpu_count() // worker_count, 1)))


settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _isolate_environment(tmp_path_factory):
    """No test touches the user's cache, or downloads from anywhere but the Hub and a local server."""
    os.environ["LAYOUTDIFF_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    with serve_files() as empty_server:
        os.environ["LAYOUTDIFF_MIRROR"] = empty_server.url
        yield


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LAYOUTDIFF_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def mirror(cache, monkeypatch):
    with serve_files() as server:
        monkeypatch.setenv("LAYOUTDIFF_MIRROR", server.url)
        yield server


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        skip_unless_ci("needs the sample data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def hub():
    """The autoencoder, DETR and DINOv2."""
    try:
        fetch_hub_model("stabilityai/sd-vae-ft-ema", ["config.json", "diffusion_pytorch_model.safetensors"])
        for name in ("facebook/detr-resnet-50", "facebook/dinov2-small"):
            fetch_hub_model(name, ["config.json", "model.safetensors"])
    except DownloadError as error:
        skip_unless_ci(str(error))


@pytest.fixture(scope="session")
def pipe():
    return create_tiny_pipeline()


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models") / "tiny"
    create_tiny_pipeline(side=32).save_pretrained(directory)
    return directory


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return write_shapes(write_shapes(tmp_path_factory.mktemp("shapes")), 6, "valid")
