"""The CometBFT process, as a child that is started again when it dies, and dies with the node."""

import logging
import os
import subprocess
import time
from collections import deque
from pathlib import Path

from priorchain.disk.pid_lock import PidLock, end_holders
from priorchain_ledger import Fault

log = logging.getLogger(__name__)

# It cannot run at all if it dies this often within this long.
_MAX_DEATHS, _WITHIN_SECONDS = 4, 10.0


def lock_in(folder: Path) -> PidLock:
    return PidLock(folder / "cometbft.lock")


class Process:
    def __init__(self, program: Path, folder: Path) -> None:
        self._command = [str(program), "start", "--home", str(folder)]
        self._lock, self._log_file = lock_in(folder), folder / "cometbft.log"
        self._deaths: deque[float] = deque(maxlen=_MAX_DEATHS)
        end_holders([self._lock])  # one that outlived a killed node
        # Without its application, CometBFT may wait for ever on a reply or a connection. So it
        # joins the group of a shell that kills them both when our end of its pipe closes.
        self._tether = subprocess.Popen(
            "read _; kill -KILL 0", shell=True, stdin=subprocess.PIPE, process_group=0
        )
        self._child = self._spawn()

    def has_died(self) -> bool:
        return self._child.poll() is not None

    def restart(self) -> None:
        self._deaths.append(time.monotonic())
        if (
            len(self._deaths) == _MAX_DEATHS
            and self._deaths[-1] - self._deaths[0] < _WITHIN_SECONDS
        ):
            raise Fault(f"CometBFT keeps stopping: {self._complaint()} (see {self._log_file})")
        log.warning("starting CometBFT again", extra={"status": self._child.returncode})
        self._child = self._spawn()

    def stop(self) -> None:
        self._child.terminate()
        try:
            self._child.wait(5)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        self._tether.communicate()

    def _spawn(self) -> subprocess.Popen[bytes]:
        # CometBFT lets these variables override its config.
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("CMT", "TMHOME"))}
        with self._lock.held() as lock, self._log_file.open("ab") as output:
            child = subprocess.Popen(
                self._command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lock.fileno()],
                process_group=self._tether.pid,  # not ours: on Ctrl-C, the node stops it in order
            )
            print(child.pid, file=lock)
        return child

    def _complaint(self) -> str:
        lines = self._log_file.read_text(errors="replace").splitlines()
        return next(
            (x for x in reversed(lines) if x.startswith(("ERROR", "panic"))), "no cause given"
        )
