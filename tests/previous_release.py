"""The previous release, from this repository's history, to run beside today's code."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.live import need

COMMIT = "62f55b6"  # release 0.2


class PreviousRelease:
    def __init__(self, cache):
        """`cache` outlives the tests, so that its kernels are compiled only once."""
        self.source = cache / COMMIT
        if not self.source.exists():
            _extract(self.source)
        paths = os.pathsep.join(str(self.source / part) for part in ("node", "ledger"))
        self._environment = os.environ | {"PYTHONPATH": paths}
        loaded = self.python("import priorchain; print(priorchain.__file__)")
        assert Path(loaded.strip()).is_relative_to(self.source)

    def python(self, script, *arguments):
        return self._run("-c", script, *arguments)

    def __call__(self, *arguments):
        """A command's JSON. The nodes that it starts are of this release too."""
        return json.loads(self._run("-m", "priorchain", *arguments, "--json"))

    def _run(self, *arguments):
        command = [sys.executable, "-P", *map(str, arguments)]
        done = subprocess.run(command, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout


def _extract(source):
    command = ["git", "archive", COMMIT, "node", "ledger"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True)
    need(archive.returncode == 0, f"commit {COMMIT}: run `git fetch --unshallow`")
    with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(Path(scratch, "source"), filter="data")
        with suppress(OSError):  # another worker was first
            Path(scratch, "source").rename(source)
