"""Gestures, keys and undo."""

import itertools
import json

import pytest

from layoutdiff import Layout
from tests.demo.app_page import HINT

BEACH = [("sky", 0, 0, 1, 0.42), ("sea", 0, 0.42, 1, 0.72), ("sand", 0, 0.72, 1, 1)]
ZEBRA = ("zebra", 0.2, 0.3, 0.4, 0.6)


def get_cursor(app_page, x, y):
    app_page.move_mouse(x, y)
    return app_page.query_all(".stage", "getComputedStyle(node).cursor")[0]


def convert_pixels(app_page, pixel_count):
    """To a fraction of the stage."""
    return pixel_count / app_page.query_all(".stage", "node.clientWidth")[0]


def test_the_mouse_draws_moves_resizes_relabels_deletes_and_undoes(app_page):
    assert app_page.get_boxes() == BEACH
    states = []
    for action, last in [
        (lambda: app_page.draw_box("zeb", *ZEBRA[1:]), ZEBRA),
        (lambda: app_page.drag_mouse((0.3, 0.5), (0.5, 0.6)), ("zebra", 0.4, 0.4, 0.6, 0.7)),
        (lambda: app_page.drag_mouse((0.59, 0.69), (0.79, 1.1)), ("zebra", 0.4, 0.4, 0.8, 1)),
        (
            lambda: [app_page.click_button("Label"), app_page.click_button("tree", "[role=option]")],
            ("tree", 0.4, 0.4, 0.8, 1),
        ),
        (lambda: app_page.click_button("Delete"), BEACH[-1]),
    ]:
        states.append(app_page.get_boxes())
        action()
        assert app_page.get_boxes()[-1] == last

    for state in reversed(states):
        app_page.press_keys("Control+z")
        assert app_page.get_boxes() == state
    app_page.click_button("Redo")
    assert app_page.get_boxes() == states[1]


def test_the_keyboard_adds_moves_resizes_and_deletes(app_page):
    app_page.click_stage(0.5, 0.9)
    app_page.press_keys("n", "z", "Enter", "ArrowLeft", "Shift+ArrowDown", "]", "Delete")
    assert app_page.get_boxes() == [*BEACH[1:], ("zebra", 0.28, 0.3, 0.68, 0.72)]


def test_the_shortcuts_are_shown_by_a_button_and_by_a_key(app_page):
    for show_shortcuts in (lambda: app_page.click_button("Keys"), lambda: app_page.press_keys("?")):
        show_shortcuts()
        assert {"N", "Enter", "Delete", "Esc", "Z"} < set(app_page.query_all("kbd"))
        app_page.press_keys("Escape")
        assert not app_page.query_all("kbd")
    app_page.press_keys("Control+Enter")
    app_page.wait_for_text("Done")


@pytest.mark.parametrize("is_selected", [False, True])
def test_a_drag_from_just_under_a_corner_draws(app_page, is_selected):
    app_page.click_button("Clear")
    app_page.draw_box("sky", 0.01, 0.01, 0.99, 0.5)
    if is_selected:
        app_page.click_button("sky")
    app_page.draw_box("sea", 0.005, 0.5 + convert_pixels(app_page, 2), 0.99, 0.99)
    assert app_page.get_boxes() == [("sky", 0, 0, 1, 0.5), ("sea", 0, 0.5, 1, 1)]


@pytest.mark.parametrize("box", [(0.04, 0.1, 0.92, 0.5), (0.1, 0.1, 0.9, 0.85), (0.3, 0.2, 0.6, 0.5)])
def test_only_a_selected_box_moves_and_the_cursor_shows_it(app_page, box):
    app_page.click_button("Clear")
    app_page.draw_box("sky", *box)
    assert get_cursor(app_page, 0.5, 0.4) == "crosshair"
    app_page.draw_box("tree", 0.5, 0.4, 0.55, 0.45)
    assert app_page.get_boxes() == [("sky", *box), ("tree", 0.5, 0.4, 0.55, 0.45)]

    app_page.click_button("sky")
    assert (
        get_cursor(app_page, 0.4, 0.35) == "move" and get_cursor(app_page, box[2] - 0.01, 0.3) == "e-resize"
    )
    app_page.drag_mouse((0.4, 0.35), (0.4, 0.45))
    assert app_page.get_boxes()[0][1:] == pytest.approx((box[0], box[1] + 0.1, box[2], box[3] + 0.1))


def test_a_drag_on_a_tag_moves_an_unselected_box(app_page):
    assert get_cursor(app_page, 0.03, 0.44) == "move"
    app_page.drag_mouse((0.03, 0.44), (0.03, 0.34))
    assert app_page.get_boxes()[1] == ("sea", 0, 0.32, 1, 0.62)


def test_a_tiny_box_gives_a_hint_and_a_small_one_moves_by_its_middle(app_page):
    side = convert_pixels(app_page, 10)
    app_page.drag_mouse((0.5, 0.5), (0.5 + side, 0.5 + side))
    assert "too small" in app_page.get_text(HINT) and app_page.get_boxes() == BEACH

    side = convert_pixels(app_page, 19)
    app_page.draw_box("zebra", 0.5, 0.5, 0.5 + side, 0.5 + side)
    app_page.drag_mouse((0.5 + side / 2,) * 2, (0.7 + side / 2,) * 2)
    assert app_page.get_objects()[-1]["box"] == pytest.approx([0.7, 0.7, 0.7 + side, 0.7 + side], abs=0.004)


def test_a_drag_moves_the_existing_elements(chromium_page):
    chromium_page.draw_box(*ZEBRA)
    chromium_page.query_all(".stage *", "(node.isOriginal = true)")
    previous_rects = chromium_page.get_rects(".handles")
    chromium_page.drag_mouse((0.3, 0.5), (0.6, 0.5))
    assert set(chromium_page.query_all(".stage *", "node.isOriginal")) == {True}
    assert chromium_page.get_rects(".handles") == chromium_page.get_rects(".box.selected") != previous_rects


@pytest.mark.parametrize("start", [(0.3, 0.5), (0.39, 0.59), (0.7, 0.2)], ids=["move", "resize", "draw"])
def test_escape_cancels_a_drag(app_page, start):
    app_page.draw_box(*ZEBRA)
    expected_rects = app_page.get_rects(".stage .box")
    app_page.start_drag(start, (0.8, 0.8))
    app_page.press_keys("Delete", "Control+z")  # which a drag ignores
    assert app_page.get_rects(".stage .box") != expected_rects
    app_page.press_keys("Escape")
    app_page.move_mouse(0.9, 0.9)
    app_page.tab.release_mouse()
    assert app_page.get_rects(".stage .box") == expected_rects and app_page.get_boxes() == [*BEACH, ZEBRA]


def test_undo_keeps_the_selection(app_page):
    app_page.click_button("sky")
    app_page.press_keys("Delete")
    app_page.click_button("sand")
    app_page.press_keys("Control+z")
    assert app_page.get_boxes() == BEACH and app_page.get_selection() == "sand"


def test_an_occluded_box_can_be_selected(app_page):
    app_page.draw_box("zebra", 0.3, 0.1, 0.6, 0.3)
    for expected in ["zebra", "sky", ""]:
        app_page.click_stage(0.5, 0.25)
        assert app_page.get_selection() == expected


def test_tags_stay_inside_the_sketch_and_do_not_overlap(app_page, tmp_path):
    boxes = [[0, 0, 1, 1], [0, 0, 1, 0.5], [0, 0, 0.1, 0.1], [0, 0, 0.05, 0.05], *[[0.96, 0.96, 1, 1]] * 3]
    Layout([{"label": "zebra", "box": box} for box in boxes]).save(tmp_path / "corners.json")
    app_page.open_file(tmp_path / "corners.json", until="Opened corners.json")
    tags, (stage,) = app_page.get_rects(".stage .tag"), app_page.get_rects(".stage")
    assert app_page.query_all(".stage .tag", "node.scrollWidth <= node.clientWidth") == [True] * len(boxes)
    assert all(stage[i] - 1 <= tag[i] and tag[i + 2] <= stage[i + 2] + 1 for tag in tags for i in (0, 1))
    for a, b in itertools.combinations(tags, 2):
        assert any(min(a[i + 2], b[i + 2]) - max(a[i], b[i]) < 1 for i in (0, 1))


def test_layout_files_round_trip_and_labels_stay_text(chromium_page, tmp_path):
    labels = ["<img src=x onerror=alert(1)>", "${6*7}", "{{model}}"]
    layout = Layout([{"label": label, "box": [0, 0.25, 0.5, 1]} for label in labels], (300, 100))
    layout.save(tmp_path / "mine.csv")
    chromium_page.open_file(tmp_path / "mine.csv", until="Opened mine.csv")
    assert chromium_page.query_all(".chip") == labels
    exported = Layout(json.loads(chromium_page.download_file("Export").read_text()))
    assert exported == layout and exported.size == layout.size
    chromium_page.run_job("Generate", until=f"has no “{labels[0]}”")
    assert chromium_page.page.locator("img[src=x]").count() == 0

    (tmp_path / "bad.json").write_text('[{"label": "sky", "box": [0, 0, 200, 100]}]')
    chromium_page.open_file(tmp_path / "bad.json", until="pixels need width and height")
    assert chromium_page.query_all(".chip") == labels
