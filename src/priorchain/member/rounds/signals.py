"""Ending a loop on Ctrl-C, SIGTERM or a notebook's stop button."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from priorchain.roles.loop import Loop


class Abandoned(KeyboardInterrupt):
    """A second signal: the user will not wait."""


@contextmanager
def stopping_on_signals(loop: Loop) -> Iterator[list[int]]:
    """The first ends the loop after its step. It yields those that come.

    Python gives signals only to the main thread.
    """
    received: list[int] = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        if len(received) > 1:
            raise Abandoned
        # Not by an exception: one that lands inside gRPC can leave its channel unable to close.
        loop.stop()

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                restore.callback(signal.signal, number, signal.signal(number, stop))
        yield received
