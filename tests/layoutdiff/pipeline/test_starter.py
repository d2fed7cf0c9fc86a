"""Properties that any usable starter has, whatever its weights."""

import numpy as np
import pytest

from layoutdiff import LayoutDiffusionPipeline
from layoutdiff.attention_maps import attention_maps
from tests.helpers import BEACH, get_pixels


@pytest.fixture(scope="module")
def starter(hub):
    return LayoutDiffusionPipeline.from_pretrained("starter")


@pytest.fixture(scope="module")
def beach(starter):
    return starter(BEACH, seed=0).images[0]


def test_sea_is_bluer_than_sand(starter, beach):
    images = np.array([get_pixels(image) for image in (beach, *starter(BEACH, seed=1).images)])
    blueness = (images[..., 2] - images[..., 0]).mean(axis=(0, 2))  # of each row
    size = starter.config.image_size
    assert images.shape[1:] == (size, size, 3)
    assert blueness[int(0.45 * size) : int(0.66 * size)].mean() > blueness[int(0.82 * size) :].mean() + 10


@pytest.mark.parametrize("side", [0, 1], ids=["left", "right"])
def test_a_tree_and_its_attention_follow_its_box(starter, side):
    x, size = (0.03, 0.57)[side], starter.config.image_size
    field = [{"label": "sky", "box": [0, 0, 1, 0.75]}, {"label": "grass", "box": [0, 0.75, 1, 1]}]
    layout = [*field, {"label": "tree", "box": [x, 0.15, x + 0.4, 0.8]}]
    image = starter(layout, seed=0).images[0]
    texture = abs(np.diff(get_pixels(image)[size // 4 : size * 5 // 8], axis=0))  # the sky has almost none
    textures = [half.mean() for half in np.split(texture, 2, axis=1)]
    attention = [half.mean() for half in attention_maps(starter, image, layout)[2].chunk(2, dim=1)]
    assert textures[side] > 2 * textures[1 - side] and attention[side] > attention[1 - side]


@pytest.mark.parametrize(("attribute", "value"), [("draft", True), ("decoder", "autoencoder")])
def test_the_decoders_nearly_agree(starter, beach, monkeypatch, attribute, value):
    monkeypatch.setattr(starter, attribute, value)
    assert abs(get_pixels(starter(BEACH, seed=0).images[0]) - get_pixels(beach)).mean() < 8


def test_an_edit_in_latents_keeps_distant_pixels_exactly(starter, beach):
    tree, size = {"label": "tree", "box": [0.1, 0.2, 0.4, 0.7]}, starter.config.image_size
    difference = abs(
        get_pixels(starter.edit(beach, BEACH, [*BEACH, tree], seed=1).images[0]) - get_pixels(beach)
    )
    assert difference[:, size // 2 :].max() == 0
    assert difference[size // 5 : size * 7 // 10, size // 10 : size * 2 // 5].mean() > 10
