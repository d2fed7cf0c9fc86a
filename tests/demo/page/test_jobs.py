"""The buttons, the settings and the history."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from layoutdiff import save_png
from tests.helpers import BEACH, get_pixels


def is_current_image(app_page, expected):
    return np.array_equal(get_pixels(app_page.get_image()), get_pixels(expected))


@pytest.mark.parametrize(
    ("shape", "scale", "size"),
    [
        ("square", "1", None),
        ("square", "2", (128, 128)),
        ("16:9", "1", (114, 64)),
        ("portrait", "1", (64, 85)),
    ],
)
def test_drawn_boxes_give_the_librarys_image_in_each_shape(app_page, reference_pipeline, shape, scale, size):
    for name, value in {"shape": shape, "scale": scale, "seed": 3, "guidance": 1}.items():
        app_page.set_field(name, value)
    width, height = size or (None, None)
    ((left, top, right, bottom),) = app_page.get_rects(".stage")
    assert (right - left) / (bottom - top) == pytest.approx(width / height if size else 1, abs=0.01)
    app_page.draw_box("zebra", 0.3, 0.3, 0.8, 0.9)
    app_page.run_job("Generate")
    expected = reference_pipeline(app_page.get_objects(), 3, 2, 1, width=width, height=height).images[0]
    assert is_current_image(app_page, expected)


def test_the_boxes_can_be_shown_on_the_image(chromium_page):
    chromium_page.run_job("Generate")
    for expected in (["sky", "sea", "sand"], []):
        chromium_page.click("[name=boxes]")
        assert chromium_page.query_all(".overlay .tag") == expected


def test_edits_change_only_their_box(app_page):
    app_page.run_job("Generate")
    app_page.run_job("Re-roll box", until="Select a box first")
    app_page.draw_box("zebra", 0.1, 0.1, 0.4, 0.4)
    for button in ("Apply changes", "Re-roll box"):
        before = get_pixels(app_page.get_image())
        app_page.run_job(button)
        changed = (get_pixels(app_page.get_image()) != before).any(axis=-1)
        # Seeds are random here, and an untrained model's saturated pixels often coincide.
        assert changed[4:12, 4:12].mean() > 0.3 and not changed[16:].any() and not changed[:, 16:].any()
    app_page.run_job("Apply changes", until="still the picture's own")


def test_no_boxes_and_no_server_are_reported(chromium_page):
    chromium_page.page.context.set_offline(True)
    try:
        chromium_page.draw_box("zebra", 0.6, 0.5, 0.9, 0.8)
        chromium_page.run_job("Generate", until="The server cannot be reached")
    finally:
        chromium_page.page.context.set_offline(False)
    chromium_page.run_job("Generate")
    chromium_page.click_button("Clear")
    chromium_page.run_job("Generate", until="There are no boxes")


def test_an_invalid_setting_is_told_the_pages_range(app_page):
    for name, values, message in [
        ("steps", ["2.5", "999", "0", ""], "Steps must be a whole number from 1 to 250."),
        ("guidance", ["", "31", "-1", "2,5,1"], "Guidance must be a number from 0 to 30."),
        ("seed", ["1.5", 2**32], "The seed must be empty, or a whole number from 0 to 4294967295."),
    ]:
        for value in values:
            app_page.set_field(name, value)
            app_page.run_job("Generate", until=message)
            assert app_page.get_field(name) == str(value)
        app_page.set_field(name, 2)
    app_page.set_field("guidance", "2,5")
    app_page.run_job("Generate")
    assert app_page.get_metadata()["guidance_scale"] == 2.5


def test_only_choosing_a_sampler_resets_the_steps(chromium_page):
    chromium_page.set_field("sampler", "ddim")
    assert chromium_page.get_field("steps") == "25"
    chromium_page.set_field("steps", 3)
    for name in ("sampler", "model"):
        chromium_page.page.locator(f"[name={name}]").focus()
        chromium_page.press_keys("Tab")
    chromium_page.run_job("Generate")
    assert chromium_page.get_metadata().items() >= {"sampler": "ddim", "steps": 3}.items()


def test_generate_repeats_the_chosen_variation(app_page):
    app_page.set_field("seed", 10)
    app_page.run_job("Variations")
    assert len(set(app_page.query_all(".gallery img", "node.src"))) == 4
    app_page.click(".gallery button", 3)
    expected = app_page.get_image()
    app_page.run_job("Generate")
    assert app_page.get_field("seed") == "13" and is_current_image(app_page, expected)


def test_a_history_image_restores_everything_and_shows_that_the_seed_is_fixed(app_page):
    for name, value in {"steps": 1, "guidance": 1, "shape": "4:3"}.items():
        app_page.set_field(name, value)
    app_page.run_job("Generate")
    expected, seed = app_page.get_image(), app_page.get_metadata()["seed"]
    app_page.click_button("Lone tree")
    for name, value in {"steps": 3, "guidance": 2, "shape": "square"}.items():
        app_page.set_field(name, value)
    app_page.run_job("Generate")
    assert not app_page.get_text(".pins button")

    app_page.click(".history button", 1)
    assert app_page.get_objects() == BEACH and app_page.get_text(".pins button") == f"Seed fixed at {seed}"
    app_page.run_job("Generate", until=f"the same picture, because the seed is fixed at {seed}")
    assert is_current_image(app_page, expected)
    app_page.click(".pins button")
    app_page.run_job("Generate", until="Done in")
    assert not is_current_image(app_page, expected)


def test_a_refused_click_keeps_the_build_up_strip(chromium_page):
    chromium_page.run_job("Build-up")
    chromium_page.run_job("Attention", until="Select a box first")  # refused by the page
    chromium_page.run_job("Apply changes", until="still the picture's own")  # and by the server
    assert Image.open(chromium_page.download_file("Download the strip")).size == (3 * 260 - 4, 2 * 260 - 4)


def test_attention_needs_an_applied_box_and_shows_on_a_black_image(
    chromium_page, reference_pipeline, tmp_path
):
    image = reference_pipeline(BEACH, 0, 2).images[0]
    image.paste("black", (0, 0, *image.size))
    save_png(image, tmp_path / "black.png")
    chromium_page.open_file(tmp_path / "black.png", until="Restored")
    chromium_page.draw_box("zebra", 0.1, 0.1, 0.4, 0.4)
    chromium_page.run_job("Attention", until="“zebra” is not in the picture yet; press Apply changes")
    assert not chromium_page.query_all(".attention")

    chromium_page.click_button("sea")
    chromium_page.run_job("Attention", until="attends to “sea”")
    chromium_page.page.locator(".attention").screenshot(path=tmp_path / "screenshot.png")
    low, high = ImageOps.crop(Image.open(tmp_path / "screenshot.png"), 2).convert("L").getextrema()
    assert high - low > 80
