"""The HTTP endpoint `/generate`: a layout in, a PNG out."""

from contextlib import closing
from typing import Any

import gradio as gr
from starlette.concurrency import iterate_in_threadpool

from demo.jobs.jobs import Job
from demo.jobs.messages import decode_data_url
from demo.jobs.planning import plan_generation
from demo.jobs.request import JobRequest
from demo.jobs.worker import WORKER_QUEUE, Worker
from demo.server.clients import has_client_disconnected
from demo.server.temporary_files import TemporaryFiles


def add_api(worker: Worker, files: TemporaryFiles) -> None:
    """Add the endpoint to the enclosing `gr.Blocks`."""

    async def generate(
        layout: list[dict[str, Any]] | dict[str, Any],
        seed: int | None = None,
        steps: int | None = None,
        guidance: float | None = None,
        sampler: str | None = None,
        model: str | None = None,
        width: int | None = None,
        height: int | None = None,
    ) -> gr.FileData:
        """A PNG of a layout: [{"label": "bus", "box": [x0, y0, x1, y1], "color": "red"}, ...].

        `color` is optional. The size is `width` and `height`, else the layout's own, else the model's.
        """

        def plan_job() -> Job:
            name = model or worker.models.default_name
            request = JobRequest.from_inputs(worker.models, layout, name, seed, steps, guidance, sampler)
            return plan_generation(request, 1, width, height, has_previews=False)

        with closing(worker.run_job(plan_job)) as updates:
            async for update in iterate_in_threadpool(updates):  # a cancellation arrives between updates
                if has_client_disconnected():
                    raise gr.Error("the client has disconnected", print_exception=False)
                if update.get("is_error"):
                    raise gr.Error(update["status_message"], print_exception=False)
        path = files.add_api_image(decode_data_url(update["images"][0]["src"]))
        return gr.FileData(path=str(path), mime_type="image/png")

    gr.api(generate, api_name="generate", **WORKER_QUEUE)
