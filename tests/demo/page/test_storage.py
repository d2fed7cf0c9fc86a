"""What survives a reload."""

import json

from tests.demo.app_page import AppPage
from tests.demo.browsers import ChromiumTab
from tests.helpers import BEACH


def test_a_reload_keeps_the_history_the_image_the_model_and_the_settings(app_page):
    app_page.choose_model("coco")
    for name, value in {"steps": 1, "guidance": 1, "shape": "4:3"}.items():
        app_page.set_field(name, value)
    for _ in range(2):
        app_page.run_job("Generate")
    app_page.click(".history button", 1)

    def get_state():
        fields = [app_page.get_field(name) for name in ("model", "shape", "seed", "steps")]
        return fields, app_page.query_all(".history button", "node.title"), app_page.fetch_bytes(".image")

    expected = get_state()
    app_page.load_page()
    assert get_state() == expected


def test_each_tab_keeps_its_own_drawing_and_undo_steps(chromium_page):
    chromium_page.draw_box("zebra", 0.6, 0.5, 0.9, 0.8)
    expected = chromium_page.get_objects()
    with chromium_page.page.context.new_page() as page:
        second_page = AppPage(ChromiumTab(page), chromium_page.url)
        assert second_page.get_objects() == expected  # a new tab starts from the last drawing
        second_page.click_button("Lone tree")
    chromium_page.load_page()
    assert chromium_page.get_objects() == expected
    chromium_page.click_button("Undo")
    assert chromium_page.get_objects() == BEACH


def test_a_drawing_stored_by_version_0_1_opens(open_page, app):
    objects = [{"label": "zebra", "box": [0.1, 0.2, 0.3, 0.4]}]
    storage = {"layoutdiff.drawing": json.dumps(objects), "layoutdiff.live": "false"}
    entries = [{"name": name, "value": value} for name, value in storage.items()]
    app_page = open_page(app, storage_state={"origins": [{"origin": app.url, "localStorage": entries}]})
    assert app_page.get_objects() == objects
    app_page.run_job("Apply changes", until="no picture yet")
