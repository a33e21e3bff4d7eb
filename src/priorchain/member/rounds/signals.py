"""Ending a loop between two of its steps, on Ctrl-C, SIGTERM or a notebook's stop button."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from priorchain.roles.loop import Loop


@contextmanager
def stopping_on_signals(loop: Loop) -> Iterator[list[int]]:
    """It yields the signals that come. Python gives them only to the main thread."""
    received: list[int] = []

    # Not by an exception: one that lands inside gRPC can leave its channel unable to close.
    def stop(number: int, frame: object) -> None:
        received.append(number)
        loop.stop()

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                restore.callback(signal.signal, number, signal.signal(number, stop))
        yield received
