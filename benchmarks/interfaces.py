"""The starter through each interface: the page in Chromium, the API, the command line and Python."""

import argparse
import json
import math
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import requests
from gradio_client import Client
from playwright.sync_api import Page, sync_playwright

import layoutdiff
from benchmarks.common import SCENE, measure_seconds, print_time, time_module
from layoutdiff import Layout
from layoutdiff.runtime.process import configure_process

PORT = 7899
URL = f"http://127.0.0.1:{PORT}"
METRICS = [
    "fid",
    "inception_score",
    "diversity",
    "scene_fid",
    "cas",
    "yolo_score",
    "box_ap",
    "region_accuracy",
    "copying",
]
COMMANDS = [
    *(f"layoutdiff {name}" for name in ("generate", "layouts", "prepare")),
    *("demo", "train", "eval", "eval.sample", "eval.compare"),
    *(f"eval.{name}" for name in METRICS),
]

# Milliseconds from a click to the first change of the image, and to the end.
CLICK = """(name) => new Promise((resolve) => {
    const start = performance.now();
    const [image, status] = ["#viewer .image", "#viewer .status"].map((name) => document.querySelector(name));
    let first;
    new MutationObserver(() => (first ??= performance.now() - start)).observe(image, {attributes: true});
    const finish = () => status.textContent.startsWith("Done") && resolve([first, performance.now() - start]);
    new MutationObserver(finish).observe(status, {childList: true});
    [...document.querySelectorAll("[data-job]")].find((button) => button.textContent.trim() === name).click();
})"""
RECORD_DRAFTS = """() => {
    const image = document.querySelector("#viewer .image");
    window.draftCount = 0;
    image.onload = () => (window.draftCount += image.src.startsWith("data:"));
}"""
DRAG_SECONDS = 5
LARGE_SIDE = 810  # ten times the area of 256 px


def get_cpu_seconds() -> float:
    """Of this process and its running descendants, which include the server and the browser."""
    total = time.process_time()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:4])
    return total


def time_work(label: str, work: Callable[[], object], repeats: int = 3) -> None:
    """The median time, and the mean CPU time, which changes less on a busy machine."""
    start = get_cpu_seconds()
    seconds = statistics.median(measure_seconds(work) for _ in range(repeats))
    print_time(label, seconds, f"  (CPU {(get_cpu_seconds() - start) / repeats:.2f} s)")


def make_random_layout(rng: random.Random, object_count: int) -> Layout:
    labels = [item.label for item in SCENE]
    corners = [(rng.random() / 2, rng.random() / 2) for _ in range(object_count)]
    return Layout([{"label": rng.choice(labels), "box": [x, y, x + 0.5, y + 0.5]} for x, y in corners])


def wait_for_page() -> None:
    for _ in range(1200):
        try:
            requests.get(URL, timeout=60)
            return
        except requests.ConnectionError:
            time.sleep(0.05)


def wait_for_image(page: Page) -> None:
    page.locator("#viewer .status", has_text="Done").wait_for(timeout=120_000)


def time_live_mode(page: Page) -> None:
    """Drags the first example's selected box in a circle."""
    page.evaluate(RECORD_DRAFTS)
    for shape in ("16:9", "4:3", "square"):
        page.get_by_label("Shape").select_option(shape)
        wait_for_image(page)
        handle = page.locator(".handle.move").bounding_box()
        assert handle is not None
        page.mouse.move(x := handle["x"], y := handle["y"])
        page.mouse.down()
        first_count, start_time = page.evaluate("draftCount"), time.perf_counter()
        while (seconds := time.perf_counter() - start_time) < DRAG_SECONDS:
            page.mouse.move(x + 25 * math.sin(3 * seconds), y + 25 * math.cos(3 * seconds))
            time.sleep(1 / 60)
        frame_rate = (page.evaluate("draftCount") - first_count) / seconds
        page.mouse.up()
        name = f"page: full {shape} image after a drag at {frame_rate:.1f} frames/s"
        print_time(name, measure_seconds(lambda: wait_for_image(page)))


def time_page(page: Page) -> None:
    opening = measure_seconds(lambda: page.goto(URL)) + measure_seconds(page.locator(".chip").first.wait_for)
    print_time("page: drawn in the browser", opening)
    page.locator("#page [aria-busy=false]").wait_for()
    if (live := page.get_by_label("Live")).is_enabled():
        print(f"page: live mode starts {'on' if live.is_checked() else 'off'}")
        live.check()
        print_time("page: first image, without a click", measure_seconds(lambda: wait_for_image(page)))
        time_live_mode(page)
    else:
        print("page: the model is too slow for live mode on this machine")
    for name in [*["Generate"] * 3, *["Re-roll box"] * 2, "Variations"]:  # the first edit loads the encoder
        start = get_cpu_seconds()
        preview, done = page.evaluate(CLICK, name)
        remark = f"  (CPU {get_cpu_seconds() - start:.2f} s)"
        print_time(f"page: {name} (preview at {preview / 1000:.2f} s)", done / 1000, remark)
        page.locator(".chip").last.click()


def time_api(server: psutil.Process) -> None:
    with tempfile.TemporaryDirectory() as directory:
        client = Client(URL, verbose=False, download_files=directory, analytics_enabled=False)

        def request_image(seed: int = 0, side: int | None = None) -> None:
            client.predict(SCENE.to_list(), seed, width=side, height=side, api_name="/generate")

        time_work("API: one image", request_image)
        time_work(f"API: one image at {LARGE_SIDE} px", partial(request_image, side=LARGE_SIDE), 1)
        with ThreadPoolExecutor(10) as pool:
            time_work("API: 10 clients at once", lambda: list(pool.map(request_image, range(10))), 1)
        print(f"the server's resident memory is {server.memory_info().rss / 1e9:.2f} GB")
        client.close()


def time_app(args: argparse.Namespace) -> None:
    with sync_playwright() as playwright:
        quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        command = [sys.executable, "app.py", "--no-browser", "--port", str(PORT), "--model", args.model]
        server = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        try:
            print_time("page: up after the command", measure_seconds(wait_for_page))
            time_page(page)
            time_api(psutil.Process(server.pid))
        finally:
            server.terminate()
            server.wait()  # or its CPU time is charged to the next command


def time_help(_: argparse.Namespace) -> None:
    for command in COMMANDS:
        time_module(f"{command} --help", *command.split(), "--help")


def time_command_line(args: argparse.Namespace) -> None:
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as temporary:
        options = ["--model", args.model, "--seed", 0, "--out"]
        for count in args.layouts:
            lines = [json.dumps(make_random_layout(rng, rng.randint(1, 8)).to_list()) for _ in range(count)]
            (file := Path(temporary, "layouts.jsonl")).write_text("\n".join(lines))
            argv = ["layoutdiff", "generate", file, *options, directory := Path(temporary, str(count))]
            time_module(f"command line: {count:,} × 1 image", *argv)
        image = min(directory.glob("*.png"))  # which also stands for its layout
        argv = ["layoutdiff", "edit", image, image, image, "--reroll", 0, *options, directory / "edit.png"]
        time_module("command line: one edit", *argv)


def time_python(args: argparse.Namespace) -> None:
    pipe = layoutdiff.LayoutDiffusionPipeline.from_pretrained(args.model)
    image = pipe(SCENE).images[0]
    time_work("Python: one image", partial(pipe, SCENE), 5)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_process:
        try:
            print_time(
                "Python: one image beside a busy core",
                measure_seconds(partial(pipe, SCENE, num_images=3)) / 3,
            )
        finally:
            busy_process.kill()
    time_work("Python: 10 images", partial(pipe, SCENE, num_images=10), 1)
    time_work(
        f"Python: one image at {LARGE_SIDE} px", partial(pipe, SCENE, width=LARGE_SIDE, height=LARGE_SIDE), 1
    )
    crowded = make_random_layout(random.Random(0), 10 * len(SCENE))
    time_work(f"Python: one image of {len(crowded)} objects", partial(pipe, crowded), 1)
    for layout in (SCENE, crowded):
        time_work(f"Python: build-up of {len(layout)} objects", partial(pipe.build_up, layout), 1)

    from layoutdiff.attention_maps import attention_maps

    time_work("Python: loading the autoencoder", pipe.autoencoder.load, 1)
    for side, repeats in [(image.width, 3), (10 * image.width, 1)]:
        large = image.resize((side, side))
        time_work(
            f"Python: one edit at {side:,} px", partial(pipe.edit, large, SCENE, SCENE, reroll=[2]), repeats
        )
        time_work(
            f"Python: attention maps at {side:,} px", partial(attention_maps, pipe, large, SCENE), repeats
        )
    pipe.draft = True
    time_work("Python: a draft of one step", partial(pipe, SCENE, num_inference_steps=1, guidance_scale=1), 9)


def main() -> None:
    parts = {"help": time_help, "app": time_app, "command-line": time_command_line, "python": time_python}
    parser = argparse.ArgumentParser("python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument(
        "--layouts", type=int, nargs="+", default=[1, 10], help="for the command line (default: 1 10)"
    )
    parser.add_argument("--model", default="starter")
    args = parser.parse_args()
    configure_process()  # as every entry point does
    for part in args.parts:
        parts[part](args)


if __name__ == "__main__":
    main()
