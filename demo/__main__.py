"""The app's entry point, which makes every process-wide setting. Outside a checkout: `python -m demo`."""

import argparse
import os
import signal
from contextlib import suppress

from layoutdiff.commands import options
from layoutdiff.config import validate_integer
from layoutdiff.errors import exit_on_error
from layoutdiff.runtime.process import configure_process


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python app.py", description="Draw labelled boxes, get an image.")
    parser.add_argument(
        "--model",
        action="append",
        help=f"{options.MODEL_HELP}. Repeat it to offer several (default: $LAYOUTDIFF_MODEL, or starter)",
    )
    parser.add_argument("--port", type=int, help="default: the first free one from 7860")
    parser.add_argument("--host", help="default: 127.0.0.1, which only this computer can reach")
    parser.add_argument("--no-browser", action="store_true", help="do not open the page")
    options.add_hardware(parser)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    # Or Gradio summarises its whole event log with pandas after each job, while the next draft or job runs.
    os.environ.setdefault("GRADIO_ANALYTICS_CACHE_FREQUENCY", str(10**9))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that temporary files are deleted
    with suppress(ImportError):
        import spaces  # noqa: F401  ZeroGPU's package must be imported before torch initialises CUDA
    with exit_on_error():
        if args.port is not None:
            validate_integer("port", args.port, 1, 65535)
        configure_process()
        from demo.jobs.models import ModelRegistry
        from demo.server.clients import is_local_client, is_loopback_host
        from demo.server.launch import launch_server
        from demo.server.temporary_files import TemporaryFiles

        host = args.host or os.environ.get("GRADIO_SERVER_NAME") or "127.0.0.1"  # a Space sets the variable
        sources = args.model or (os.environ.get("LAYOUTDIFF_MODEL") or "starter").split(",")
        models = ModelRegistry(sources, args.device, args.dtype)
        if is_loopback_host(host):
            models.offer_built_in_models(when=is_local_client)
        with TemporaryFiles() as files:
            os.environ["GRADIO_TEMP_DIR"] = str(files.directory)
            launch_server(models, files, host, args.port, open_browser=not args.no_browser).block_thread()


if __name__ == "__main__":
    main()
