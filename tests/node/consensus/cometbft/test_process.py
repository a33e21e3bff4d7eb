import signal
import subprocess
import sys

import psutil
import pytest

from priorchain.node.consensus.cometbft.process import Process
from tests.live import eventually

PARENT = """
import signal, sys
from pathlib import Path
from priorchain.node.consensus.cometbft.process import Process

process = Process(*map(Path, sys.argv[1:]))
signal.pause()
"""


@pytest.fixture
def home(new_devnet, cometbft):
    """Its application is gone, so a CometBFT started here dials for ever."""
    devnet = new_devnet(1, "cometbft")
    devnet.down()
    return devnet.nodes[0]


def test_a_cometbft_that_would_never_exit_ends_with_its_killed_node(home, cometbft, stack):
    log_file = home.cometbft_folder / "cometbft.log"
    log_file.write_text("")
    command = [sys.executable, "-c", PARENT, cometbft, home.cometbft_folder]
    parent = stack.enter_context(subprocess.Popen(command))
    stack.callback(parent.kill)
    eventually(lambda: "failed to connect" in log_file.read_text())
    eventually(home.cometbft_lock.pid)

    parent.kill()
    assert parent.wait() == -signal.SIGKILL
    eventually(lambda: home.cometbft_lock.pid() is None)


def test_a_stop_leaves_no_process_behind(home, cometbft):
    before = set(psutil.Process().children())
    process = Process(cometbft, home.cometbft_folder)
    started = set(psutil.Process().children()) - before
    is_among_them = home.cometbft_lock.pid() in {child.pid for child in started}
    process.stop()
    assert is_among_them
    assert not any(child.is_running() for child in started)
