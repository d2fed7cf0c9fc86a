"""What the server knows about its clients. Only this module uses Gradio's private queue."""

import ipaddress
from urllib.parse import urlsplit

import gradio as gr
from gradio.context import LocalContext

PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
QUEUE_POLL_SECONDS, PROGRESS_POLL_SECONDS = 0.025, 1.0  # no endpoint uses `gr.Progress`


def is_loopback_host(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_local_client() -> bool:
    """False if a proxy or a tunnel brought the request to a server that listens on a loopback address."""
    if (request := LocalContext.request.get(None)) is None:
        return False
    host = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    return is_loopback_host(host) and not any(name in request.headers for name in PROXY_HEADERS)


def has_client_disconnected() -> bool:
    """Whether the client has closed the current job's response stream. False outside a queued job.

    Gradio acts on that only when a generator yields, and every yield is a message in the response.
    """
    if (event_id := LocalContext.event_id.get(None)) is None:
        return False
    event = LocalContext.blocks.get()._queue.event_ids_to_events.get(event_id)
    return event is None or not event.alive


def has_result_stream(blocks: gr.Blocks, event_id: str) -> bool:
    """Whether `event_id` names a job whose result has not been read."""
    queue = blocks._queue
    return any(
        event_id in event_ids and session in queue.pending_messages_per_session
        for session, event_ids in queue.pending_event_ids_session.items()
    )


def reduce_queue_polling(blocks: gr.Blocks) -> None:
    """By default Gradio polls every millisecond, and each poll takes a core and the GIL from the network."""
    blocks._queue.sleep_when_free = QUEUE_POLL_SECONDS
    blocks._queue.progress_update_sleep_when_free = PROGRESS_POLL_SECONDS
