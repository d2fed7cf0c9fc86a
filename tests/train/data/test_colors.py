import numpy as np
import pytest
from PIL import Image, ImageDraw

from layoutdiff import Layout
from layoutdiff.autoencoder import images_to_tensor
from train.config.presets import COLORS
from train.data.colors import compute_color_maps, find_dominant_colors


def compute_color_map(image):
    return compute_color_maps(images_to_tensor([image]))[0].numpy()


@pytest.mark.parametrize("name", COLORS)
def test_css_colors_get_their_own_names(name):
    image = Image.new("RGB", (8, 8), {"brown": "saddlebrown", "orange": "darkorange"}.get(name, name))
    assert COLORS[np.unique(compute_color_map(image)).item()] == name


def test_a_box_ignores_the_smaller_boxes_in_front_of_it():
    image = Image.new("RGB", (100, 100), "green")
    ImageDraw.Draw(image).rectangle((10, 10, 90, 90), "red")
    boxes = {"grass": [0, 0, 1, 1], "bus": [0.1, 0.1, 0.9, 0.9], "too small": [0.5, 0.5, 0.55, 0.55]}
    layout = Layout([{"label": label, "box": box} for label, box in boxes.items()])
    assert find_dominant_colors(layout, compute_color_map(image)) == ["green", "red", None]
    assert find_dominant_colors(Layout(), compute_color_map(image)) == []
