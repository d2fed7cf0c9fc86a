"""Live mode in the browser. tests/demo/jobs/test_drafts.py has the server's part."""

import json

import numpy as np

from tests.helpers import get_pixels


def get_image_source(app_page):
    return app_page.query_all(".image", "node.src")[0]


def test_a_drag_shows_drafts_and_then_the_full_image_of_the_same_seed(app_page, reference_pipeline):
    app_page.draw_box("zebra", 0.1, 0.3, 0.4, 0.6)
    app_page.run_job("Generate")
    seed, previous_titles = (
        app_page.get_metadata()["seed"],
        app_page.query_all(".history button", "node.title"),
    )
    app_page.set_live(True)
    app_page.tab.evaluate(
        """new MutationObserver(([{target: {src}}]) => src.startsWith("data:") && drafts.add(src))
        .observe(document.querySelector(".image"), {attributeFilter: ["src"]}, window.drafts = new Set())"""
    )
    app_page.start_drag((0.25, 0.45), (0.25, 0.45))
    for count, x in enumerate([0.4, 0.55, 0.7], start=1):
        app_page.clear_status()
        app_page.move_mouse(x, 0.45)
        app_page.wait_for(lambda: app_page.tab.evaluate("drafts.size"), count)
    app_page.wait_for_text("Done")  # with the button still down
    app_page.tab.release_mouse()
    expected = reference_pipeline(app_page.get_objects(), seed, 2).images[0]
    assert np.array_equal(get_pixels(app_page.get_image()), get_pixels(expected))

    app_page.clear_status()
    app_page.press_keys("ArrowUp")
    app_page.wait_for_text("Done")
    titles = app_page.query_all(".history button", "node.title")
    assert titles[1:] == previous_titles[: len(titles) - 1]  # the second live image replaced the first


def test_layouts_that_arise_during_a_draft_are_dropped_except_the_last(chromium_page):
    chromium_page.draw_box("zebra", 0.1, 0.3, 0.4, 0.6)
    chromium_page.run_job("Generate")
    chromium_page.set_live(True)
    chromium_page.click_button("zebra")
    routes = []
    with chromium_page.page.route("**/run/draft", lambda route: routes.append(route)):
        chromium_page.clear_status()
        chromium_page.press_keys(*["ArrowRight"] * 10)
        for count in (1, 2):
            chromium_page.wait_for(lambda: chromium_page.tab.evaluate("0") or len(routes), count)
            routes[-1].continue_()
        chromium_page.wait_for_text("Done")
    requests = [json.loads(route.request.post_data)["data"][0] for route in routes]
    assert [request["objects"][-1]["box"][0] for request in requests] == [0.12, 0.3]


def test_live_mode_does_not_replace_an_edit(chromium_page):
    chromium_page.run_job("Generate")
    chromium_page.set_live(True)
    chromium_page.click_button("sea")
    chromium_page.run_job("Apply changes", until="Turn it off")
    chromium_page.run_job("Re-roll box", until="Live is off")
    expected = get_image_source(chromium_page)
    chromium_page.click_button("sea")
    chromium_page.press_keys("ArrowUp")
    assert "Live is off" in chromium_page.get_text("#viewer .status") and not chromium_page.get_field(
        "live", "checked"
    )
    assert get_image_source(chromium_page) == expected
    chromium_page.run_job("Generate")
    assert chromium_page.get_field("live", "checked")


def test_the_servers_measurement_decides_whether_live_mode_starts_on(open_page, app):
    app_page, speed = open_page(app), {"is_available": True, "is_fast": True}
    busy_speeds = [speed | {"is_fast": False}]  # while the page loads; it must measure again

    def send_speed(route):
        route.fulfill(json={"data": [busy_speeds.pop() if busy_speeds else speed]})

    app_page.page.route("**/run/measure_drafts", send_speed)
    app_page.tab.evaluate("localStorage.clear()")
    app_page.load_page()
    app_page.wait_for_text("Done")  # without a click
    for name, is_available in [("coco", True), ("pets", False)]:
        speed = {"is_available": is_available, "is_fast": False}
        with app_page.page.expect_response("**/run/measure_drafts"):
            app_page.choose_model(name)
        app_page.wait_for(lambda: app_page.get_field("live", "disabled"), not is_available)
        assert not app_page.get_field("live", "checked")
