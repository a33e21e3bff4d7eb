"""Where a user's keys, journals, privacy budgets and nodes are kept."""

import os
from pathlib import Path

DEFAULT_HOME = Path("~/.priorchain")


def expanded(path: str | os.PathLike[str]) -> Path:
    # Path.expanduser would fail on a file named like `~draft`.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def home_folder(given: str | os.PathLike[str] | None = None) -> Path:
    return expanded(given or os.environ.get("PRIORCHAIN_HOME") or DEFAULT_HOME)
