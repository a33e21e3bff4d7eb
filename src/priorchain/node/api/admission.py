"""Ordinary transactions are let in only as fast as this node commits them.

Python's threads share one processor. A flood that was all let in would make blocks long and slow,
every turn would wait behind it for the engine's lock, and a follower would fall ever further back.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from priorchain.chain.errors import Busy
from priorchain.node.consensus.engine import Engine

AT_ONCE, MAX_WAITING = 2, 64
MAX_BACKLOG = 512
WAIT_SECONDS = 2.0
_POLL_SECONDS = 0.05
_CAUSE = "more transactions are arriving than it can commit"


class AdmissionQueue:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._working, self._places = threading.Semaphore(AT_ONCE), threading.Semaphore(MAX_WAITING)

    @contextmanager
    def one(self) -> Iterator[None]:
        give_up = time.monotonic() + WAIT_SECONDS
        with ExitStack() as taken:
            for places, wait in [(self._places, 0.0), (self._working, WAIT_SECONDS)]:
                if not places.acquire(timeout=wait):
                    raise Busy(_CAUSE)
                taken.callback(places.release)
            while self._engine.backlog() >= MAX_BACKLOG:
                self._engine.require_running()
                if time.monotonic() > give_up:
                    raise Busy(_CAUSE)
                self._engine.wait_beyond(self._engine.height, _POLL_SECONDS)
            yield
