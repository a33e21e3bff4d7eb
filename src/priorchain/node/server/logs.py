"""A node's log: one JSON object a line, on stderr."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from pythonjsonlogger.json import JsonFormatter


@contextmanager
def structured(level: str) -> Iterator[None]:
    """Libraries' warnings take the same form."""
    handler, root, ours = logging.StreamHandler(), logging.root, logging.getLogger("priorchain")
    names = {"levelname": "level", "name": "logger"}
    handler.setFormatter(
        JsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp="time")
    )
    handler.setLevel(level.upper())
    before = root.handlers, ours.handlers, ours.level
    root.handlers, ours.handlers = [handler], []
    ours.setLevel(level.upper())
    try:
        yield
    finally:
        root.handlers, ours.handlers, level_before = before
        ours.setLevel(level_before)
