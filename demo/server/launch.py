"""Starting the server."""

import gradio as gr
from fastapi import Depends
from starlette.middleware import Middleware

from demo import limits
from demo.jobs.drafts import Drafter
from demo.jobs.models import ModelRegistry
from demo.jobs.worker import Worker
from demo.jobs.zero_gpu import IS_ZERO_GPU
from demo.page.endpoints import PageEndpoints
from demo.page.page import STATIC_DIRECTORY, add_page
from demo.server.api import add_api
from demo.server.bodies import BodyMiddleware
from demo.server.clients import reduce_queue_polling
from demo.server.temporary_files import TemporaryFiles
from demo.server.validation import validate_request
from layoutdiff.errors import InputError, get_first_line

THEME = gr.themes.Default(
    primary_hue="indigo",
    neutral_hue="zinc",
    font=[gr.themes.Font("system-ui"), gr.themes.Font("sans-serif")],  # no web fonts
    font_mono=[gr.themes.Font("ui-monospace"), gr.themes.Font("monospace")],
).set(body_text_color_subdued="*neutral_500")


def launch_server(
    models: ModelRegistry, files: TemporaryFiles, host: str, port: int | None, open_browser: bool = False
) -> gr.Blocks:
    """Serve the page and the API from a background thread."""
    worker, drafter, pipeline = Worker(models), Drafter(), models.get_pipeline(models.default_name)
    drafter.measure_speed(pipeline)  # before the server and the browser compete for the cores
    with gr.Blocks(title="layoutdiff", analytics_enabled=False) as blocks:
        add_page(models)
        PageEndpoints(worker, drafter, files).add_endpoints()
        add_api(worker, files)
    blocks.queue(max_size=limits.MAX_QUEUE_SIZE, api_open=False)  # an open API's /run skips the queue
    reduce_queue_polling(blocks)
    try:
        blocks.launch(
            server_name=host,
            server_port=port,
            inbrowser=open_browser,
            prevent_thread_lock=True,
            theme=THEME,
            css_paths=STATIC_DIRECTORY / "page.css",
            footer_links=["api"],
            ssr_mode=False,
            run_history=False,
            max_file_size=limits.MAX_UPLOAD_BYTES,
            # A session retains its last inputs and outputs. All of the page's state is in the browser.
            state_session_capacity=1,
            app_kwargs={
                "middleware": [Middleware(BodyMiddleware, files=files)],
                "dependencies": [Depends(validate_request)],
            },
        )
    except OSError as error:  # its advice names Gradio's arguments, not this command's options
        reason = get_first_line(error).partition(". ")[0]
        raise InputError(f"cannot serve the page ({reason}); try another --port or --host") from None
    if not IS_ZERO_GPU:  # where the worker has loaded it
        models.load_decoder(pipeline)  # in the background, while the user draws
    return blocks
