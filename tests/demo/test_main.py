"""The entry point."""

import socket
import sys

import pytest

from demo import __main__ as entry_point


@pytest.fixture
def run_main(monkeypatch, tmp_path):
    """Runs `main` in this process, without its process-wide settings."""
    monkeypatch.setenv("LAYOUTDIFF_MODEL", "")  # which counts as unset
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "False")
    monkeypatch.setenv("GRADIO_ANALYTICS_CACHE_FREQUENCY", "1")
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(entry_point, "configure_process", lambda: None)

    def run_main(*argv):
        monkeypatch.setattr("sys.argv", ["app.py", "--no-browser", *map(str, argv)])
        entry_point.main()

    return run_main


def test_an_unusable_port_gives_a_one_line_error(run_main, tiny_model):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for port, message in [(99999, "from 1 to 65535"), (listener.getsockname()[1], "another --port")]:
            with pytest.raises(SystemExit, match=message):
                run_main("--port", port, "--model", tiny_model)


def test_the_default_host_is_loopback(app):
    addresses = [c.laddr.ip for c in app.process.net_connections() if c.status == "LISTEN"]
    assert addresses == ["127.0.0.1"]


@pytest.mark.parametrize(
    ("argv", "variable", "offers_releases"),
    [
        ([], "", True),
        (["--host", "localhost"], "0.0.0.0", True),
        (["--host", "[::1]"], "", True),
        (["--host", "0.0.0.0"], "", False),
        (["--host", "studio.example"], "", False),
        ([], "0.0.0.0", False),
    ],
)
def test_beyond_loopback_only_the_named_models_are_offered(
    run_main, monkeypatch, tiny_model, argv, variable, offers_releases
):
    """No socket is opened: the server is replaced by an exit that lists the models."""
    monkeypatch.setenv("GRADIO_SERVER_NAME", variable)
    monkeypatch.setattr("demo.server.clients.is_local_client", lambda: True)
    monkeypatch.setattr(
        "demo.server.launch.launch_server", lambda models, *_, **__: sys.exit(models.get_names())
    )
    with pytest.raises(SystemExit) as caught:
        run_main("--model", tiny_model, *argv)
    names = caught.value.code
    assert {"tiny", "starter", "coco-256"} < set(names) if offers_releases else names == ["tiny"]
