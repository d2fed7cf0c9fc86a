import pytest

from layoutdiff.data import load_dataset
from tests.helpers import create_tiny_pipeline
from tests.layoutdiff.synthesis.helpers import write_squares


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    return load_dataset(write_squares(tmp_path_factory.mktemp("squares")))


@pytest.fixture(scope="session")
def squares_model(tmp_path_factory):
    """Synthetic weights, with the classes of `squares`. A latent model needs few tiles."""
    directory = tmp_path_factory.mktemp("models") / "squares"
    create_tiny_pipeline(["cow", "zebra"], latent=True).save_pretrained(directory)
    return directory
