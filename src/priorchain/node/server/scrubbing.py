"""Checking the whole ledger in the background, so that damage is found before a block needs it."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from priorchain_ledger import Damaged, Fault
from priorchain_ledger.scrub import scrub_steps
from priorchain_ledger.store import Store

log = logging.getLogger(__name__)

_REST_PER_WORK = 49  # so it takes a fiftieth of one processor
_PASS_SECONDS = 10.0  # the pause before each pass


@contextmanager
def scrubbing(store: Store) -> Iterator[None]:
    done = threading.Event()
    thread = threading.Thread(target=_scrub_until, args=(store, done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(5)  # one step on a large table can be long


def _scrub_until(store: Store, done: threading.Event) -> None:
    while not done.wait(_PASS_SECONDS):
        try:
            start = time.thread_time()
            for _ in scrub_steps(store):
                if done.wait((time.thread_time() - start) * _REST_PER_WORK):
                    return
                start = time.thread_time()
        except Damaged:  # the store has noted it, and health shows it
            return
        except Fault as error:
            log.warning("cannot check the ledger", extra={"cause": str(error)})
