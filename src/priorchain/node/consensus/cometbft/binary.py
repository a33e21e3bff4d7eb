"""Finding the CometBFT program, or building the pinned version of it."""

import logging
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from priorchain_ledger import PriorchainError, Reason, Rejected

log = logging.getLogger(__name__)

# Earlier versions let under a third of the power halt the chain through block time.
VERSION = "v0.40.1"
SETTING = "PRIORCHAIN_COMETBFT"


class NotInstalled(PriorchainError):
    code = "NOT_INSTALLED"


def cometbft() -> Path:
    own = os.environ.get(SETTING)
    if not own:
        return installed("cmd/cometbft")
    if (found := shutil.which(own)) is None:
        raise Rejected(Reason.BAD_FILE, f"{SETTING} is {own}, which is not a program")
    return Path(found).absolute()


def installed(package: str) -> Path:
    """One of CometBFT's programs, from a cache that all of a user's homes share."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    program = cache / "priorchain" / f"cometbft-{VERSION}" / Path(package).name
    if not program.exists():
        _build(f"github.com/cometbft/cometbft/{package}@{VERSION}", program)
    return program


def _build(package: str, program: Path) -> None:
    advice = (
        "install Go 1.25 or newer from https://go.dev/dl and try again, or build it elsewhere "
        f"with `CGO_ENABLED=0 go install {package}` and set {SETTING} to the program"
    )
    if shutil.which("go") is None:
        raise NotInstalled(f"CometBFT {VERSION} is missing: {advice}")
    log.info("Building %s %s with Go. This takes a few minutes, once.", program.name, VERSION)
    program.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=program.parent) as scratch:
        environment = os.environ | {"CGO_ENABLED": "0", "GOBIN": scratch}
        build = subprocess.run(
            ["go", "install", package], cwd=scratch, env=environment, capture_output=True, text=True
        )
        if build.returncode:
            cause = build.stderr.strip().rpartition("\n")[2]
            raise NotInstalled(f"cannot build CometBFT {VERSION} ({cause}): {advice}")
        Path(scratch, program.name).replace(program)
