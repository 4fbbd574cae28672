import os
import signal
import subprocess

import pytest

from raypad._cli.signals import sigterm_as_ctrl_c
from tests.support.commands import command


@pytest.fixture
def on_ctrl_c():
    """Sets the handler of Ctrl-C for the time of a test."""
    earlier = signal.getsignal(signal.SIGINT)
    yield lambda handler: signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGINT, earlier)


def test_sigterm_ends_a_command_as_ctrl_c_does(tmp_path):
    config = tmp_path / "config.yaml"
    os.mkfifo(config)
    process = subprocess.Popen(command("store", "--config", config), stderr=subprocess.PIPE, text=True)
    # Opening a pipe waits for its reader, so the command is at work, and it stays so while nothing is written.
    with config.open("w"):
        process.terminate()
        _, errors = process.communicate()
    assert process.returncode == 1
    assert errors.strip() == "Aborted!"


def test_a_librarys_own_way_to_stop_is_taken_and_only_once(on_ctrl_c):
    received = []
    on_ctrl_c(lambda number, frame: received.append(number))
    with sigterm_as_ctrl_c():
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)
    assert received == [signal.SIGINT]


def test_a_background_job_that_ignores_ctrl_c_still_stops(on_ctrl_c):
    on_ctrl_c(signal.SIG_IGN)
    with pytest.raises(KeyboardInterrupt), sigterm_as_ctrl_c():
        signal.raise_signal(signal.SIGTERM)


def test_the_earlier_handler_comes_back():
    earlier = signal.getsignal(signal.SIGTERM)
    with sigterm_as_ctrl_c():
        assert signal.getsignal(signal.SIGTERM) is not earlier
    assert signal.getsignal(signal.SIGTERM) is earlier
