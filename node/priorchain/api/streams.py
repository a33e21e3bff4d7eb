"""Streams that follow the ledger as blocks are committed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from priorchain.consensus.engine import Engine
from priorchain.views.paging import MAX_INDEX, MAX_PAGE
from priorchain_ledger.ledger import R
from priorchain_ledger.records import Key
from priorchain_ledger.store import Snapshot

_POLLING = threading.Lock()


@contextmanager
def polling(engine: Engine) -> Iterator[Snapshot]:
    """A commit wakes every stream. One at a time, they share a connection and spare the engine."""
    with _POLLING, engine.store.snapshot() as ledger:
        yield ledger


def follow(
    engine: Engine, context: grpc.ServicerContext, kind: type[R], *prefix: object, after: int
) -> Iterator[R]:
    """Small records in sequence as they are committed. No snapshot is held while a client reads."""
    position: Key = (min(after, MAX_INDEX),)
    for _ in each_commit(engine, context):
        while True:
            with polling(engine) as ledger:
                batch = ledger.scan(kind, *prefix, after=position, limit=MAX_PAGE)
            if not batch:
                break
            yield from batch
            position = batch[-1].key()[len(prefix) :]


def each_commit(engine: Engine, context: grpc.ServicerContext) -> Iterator[None]:
    """Yield now, and then after each commit or idle second, until the client leaves."""
    while context.is_active():
        height = engine.height
        yield
        engine.require_running()  # only now, or it would keep back what it has just committed
        engine.wait_beyond(height, timeout=1.0)
