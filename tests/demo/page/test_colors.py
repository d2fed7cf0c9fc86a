"""Object colours, on a model with COCO-Stuff's classes."""

import json
import shutil

import numpy as np
import pytest

from layoutdiff import Layout
from tests.demo.app_process import ApiError
from tests.helpers import get_pixels

STREET = [
    {"label": "road", "box": [0, 0.5, 1, 1]},
    {"label": "bus", "box": [0.1, 0.3, 0.5, 0.7], "color": "red"},
]


def get_colors(objects):
    return [item.get("color") for item in objects]


def test_the_api_takes_a_color(app):
    red, blue = (
        app.generate_image([STREET[1] | {"color": color}], model="coco", seed=0) for color in ("red", "blue")
    )
    assert json.loads(red.info["layoutdiff"])["objects"] == STREET[1:]
    assert not np.array_equal(get_pixels(red), get_pixels(blue))
    with pytest.raises(ApiError, match="unknown color 'mauve'"):
        app.generate_image([STREET[1] | {"color": "mauve"}], model="coco")
    with pytest.raises(ApiError, match="this model has no colors"):
        app.generate_image([STREET[1] | {"label": "tree"}])


def test_the_skier_example_selects_its_subject(chromium_page):
    chromium_page.choose_model("coco")
    chromium_page.click_button("Skier")
    assert chromium_page.get_selection() == "person"
    assert chromium_page.get_text(".color-picker") == "Colour: red"


def test_a_color_survives_opening_dragging_generating_and_saving(chromium_page, app, tmp_path):
    chromium_page.choose_model("coco")
    Layout(STREET).save(tmp_path / "street.csv")
    chromium_page.open_file(tmp_path / "street.csv", until="Opened")
    chromium_page.click_stage(0.3, 0.45)
    chromium_page.drag_mouse((0.3, 0.45), (0.5, 0.45))
    assert chromium_page.get_boxes()[1] == ("bus", 0.3, 0.3, 0.7, 0.7)
    assert chromium_page.get_text(".color-picker") == "Colour: red"
    objects = json.loads(chromium_page.download_file("Export").read_text())["objects"]
    assert get_colors(objects) == [None, "red"]

    chromium_page.set_field("seed", 0)
    chromium_page.run_job("Generate")
    expected = app.generate_image(objects, model="coco", seed=0)
    assert np.array_equal(get_pixels(chromium_page.get_image()), get_pixels(expected))
    shutil.copy(chromium_page.download_file("Save PNG"), tmp_path / "saved.png")

    chromium_page.click_button("blue")
    chromium_page.run_job("Apply changes")
    assert get_colors(chromium_page.get_metadata()["objects"]) == [None, "blue"]
    chromium_page.open_file(tmp_path / "saved.png", until="Restored")
    assert chromium_page.get_objects() == objects == chromium_page.get_metadata()["objects"]


def test_a_color_is_set_by_keyboard_and_can_be_removed_for_a_model_without_colors(chromium_page):
    chromium_page.click_button("sea")
    assert not chromium_page.query_all(".color-picker")
    chromium_page.choose_model("coco")
    chromium_page.click_button("sea")
    for key, color in [
        ("c", "red"),
        ("c", "blue"),
        ("Control+z", "red"),
        ("Shift+C", None),
        ("Shift+C", "teal"),
    ]:
        chromium_page.press_keys(key)
        assert get_colors(chromium_page.get_objects()) == [None, color, None]

    chromium_page.choose_model("tiny")
    assert chromium_page.query_all(".chip.unsupported") == ["sea"]
    chromium_page.run_job("Generate", until="takes no colour “teal”")
    chromium_page.click_button("any colour")
    chromium_page.run_job("Generate")
    assert not chromium_page.query_all(".color-picker")
