"""How slow work tells its caller that it is getting on."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

log = logging.getLogger(__name__)

# Shows one piece of work, of a name and a size. Call what it yields with each amount done.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]


@contextmanager
def logged(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """The library's default. The commands draw a bar instead."""
    log.debug("%s", description)
    yield lambda done: None


def time_left(seconds: float, done: float, total: float) -> str:
    """If the rest goes as fast as what was done in those seconds."""
    left = seconds * max(total - done, 0) / done
    unit, size = ("h", 3_600) if left > 7_200 else ("min", 60) if left > 120 else ("s", 1)
    return f"about {left / size:.0f} {unit} left"
