import multiprocessing
import os
import signal
import subprocess
import sys
import time

import pytest
import torch

from tests.helpers import ROOT, make_python_command
from tests.train.helpers import FAST, TINY, read_step, read_weights, train
from train.run.signals import run_detached

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and process groups")


def test_sigterm_and_sigkill_do_not_change_the_result(shapes, tmp_path):
    overrides = ["steps=45", "save_every=45", "dropout=0.1"]
    train(shapes, tmp_path / "expected", *overrides)

    out = tmp_path / "actual"
    argv = make_python_command(
        "-m", "train", "debug", f"data={shapes}", f"out={out}", "workers=1", *FAST, *TINY, *overrides
    )
    argv.append("save_every=3")  # so that the signals arrive between saves and during one

    def get_save_time():
        return (out / "state.pt").exists() and (out / "state.pt").stat().st_mtime_ns

    for number in (signal.SIGTERM, signal.SIGKILL):
        previous_time = get_save_time()
        process = subprocess.Popen(argv, cwd=ROOT, stderr=subprocess.PIPE, text=True, start_new_session=True)
        # SIGKILL arrives while a file is being written.
        while get_save_time() == previous_time or (
            number == signal.SIGKILL and not any(out.glob(".*.partial*"))
        ):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.001)
        os.killpg(process.pid, number)
        stderr, step = process.communicate(timeout=60)[1], read_step(out)
        assert step < 45 and (f"stopped and saved at step {step}" in stderr) == (number == signal.SIGTERM)

    train(shapes, out, *overrides)
    assert torch.equal(read_weights(out), read_weights(tmp_path / "expected"))
    assert all(path.name.endswith(".lock") for path in out.glob(".*"))


def test_a_detached_function_survives_sigkill_to_the_process_group():
    context = multiprocessing.get_context("fork")
    connection, child_connection = context.Pipe()

    def reply():
        child_connection.send("started")
        if child_connection.poll(60):
            child_connection.send(child_connection.recv())

    def run_trainer():
        os.setsid()  # as torchrun starts its workers
        run_detached(reply)

    (process := context.Process(target=run_trainer)).start()
    assert connection.poll(60) and connection.recv() == "started"
    os.killpg(process.pid, signal.SIGKILL)
    connection.send("finished")
    assert connection.poll(10) and connection.recv() == "finished"
    process.join()


def test_a_detached_functions_error_is_raised_in_the_caller(tmp_path):
    with pytest.raises(FileNotFoundError, match="missing"):
        run_detached((tmp_path / "missing").read_bytes)
