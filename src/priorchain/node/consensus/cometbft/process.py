"""The CometBFT process, as a child that is started again when it dies, and dies with the node."""

import logging
import os
import subprocess
from pathlib import Path

from priorchain.disk.pid_lock import PidLock, end_holders
from priorchain.node.consensus.cometbft import bootstrap
from priorchain.node.consensus.cometbft.output import Output
from priorchain_ledger import Fault

log = logging.getLogger(__name__)

MAX_FAILURES = 4  # with no block in between, this many mean that it cannot run


def lock_in(folder: Path) -> PidLock:
    return PidLock(folder / "cometbft.lock")


class Process:
    def __init__(self, program: Path, folder: Path, height: int = 0) -> None:
        """`height` is the ledger's."""
        self._data = folder / "data"
        self._command = [str(program), "start", "--home", str(folder)]
        self._lock, self._log_file = lock_in(folder), folder / "cometbft.log"
        self._failures, self._failed_at_height = 0, 0
        end_holders([self._lock])  # one that outlived a killed node
        # Without its application, CometBFT may wait for ever on a reply or a connection. So it
        # joins the group of a shell that kills them both when our end of its pipe closes.
        self._tether = subprocess.Popen(
            "read _; kill -KILL 0", shell=True, stdin=subprocess.PIPE, process_group=0
        )
        self._spawn(height)

    def has_failed(self) -> bool:
        return self.output.has_consensus_failed or self._child.poll() is not None

    def has_failed_at(self, height: int) -> bool:
        """Whether it has failed since the ledger reached this height."""
        return self._failures > 0 and height == self._failed_at_height

    def restart(self, height: int) -> None:
        """CometBFT's signing record makes it safe at any point."""
        self._failures = self._failures + 1 if height == self._failed_at_height else 1
        self._failed_at_height = height
        self._child.kill()
        status = self._child.wait()
        cause = self.output.cause_of_death() or f"it ended with status {status}"
        if self._failures == MAX_FAILURES:
            raise Fault(f"CometBFT keeps stopping: {cause} (see {self._log_file})")
        log.warning("starting CometBFT again", extra={"status": status, "cause": cause})
        try:
            self._spawn(height)
        except OSError as error:
            raise Fault(f"cannot start CometBFT again ({error.strerror}) after: {cause}") from error

    def trim_log(self) -> None:
        """After a commit. CometBFT keeps a gigabyte of votes, and rereads only the latest."""
        rotated = sorted(self._data.glob("cs.wal/wal.[0-9]*[0-9]"), key=lambda f: int(f.suffix[1:]))
        for file in rotated[:-1]:
            file.unlink(missing_ok=True)

    def stop(self) -> None:
        self._child.terminate()
        try:
            self._child.wait(5)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        self._tether.communicate()

    def _spawn(self, height: int) -> None:
        bootstrap.install(self._data, height)
        # CometBFT lets these variables override its config.
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("CMT", "TMHOME"))}
        with self._lock.held() as lock:
            self._child = subprocess.Popen(
                self._command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[lock.fileno()],
                process_group=self._tether.pid,  # not ours: on Ctrl-C, the node stops it in order
            )
            assert self._child.stdout
            self.output = Output(self._child.stdout, self._log_file)
            print(self._child.pid, file=lock)
