"""Streams that follow the ledger as blocks are committed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from priorchain.node.consensus.engine import Engine
from priorchain.node.protocol.schemas import progress_of
from priorchain.node.views.paging import MAX_INDEX, MAX_PAGE
from priorchain_ledger import history
from priorchain_ledger.records import Event
from priorchain_ledger.store import Snapshot

_POLLING = threading.Lock()


@contextmanager
def polling(engine: Engine) -> Iterator[Snapshot]:
    """A commit wakes every stream. One at a time, they share a connection and spare the engine."""
    with _POLLING, engine.store.snapshot() as ledger:
        yield ledger


def follow(
    engine: Engine, context: grpc.ServicerContext, schema: str, *, after: int
) -> Iterator[Event]:
    """A schema's events as they are committed. No snapshot is held while a client reads."""
    after = min(after, MAX_INDEX)
    for _ in each_commit(engine, context):
        while True:
            with polling(engine) as ledger:
                batch = _events_after(ledger, schema, after)
            if not batch:
                break
            yield from batch
            after = batch[-1].sequence


def _events_after(ledger: Snapshot, schema: str, after: int) -> list[Event]:
    last = progress_of(ledger, schema).events
    if after >= last:
        return []
    batch = ledger.scan(Event, schema, after=(after,), limit=MAX_PAGE)
    if (first := batch[0].sequence if batch else last + 1) != after + 1:
        raise history.pruned(ledger, f"every event of {schema} before number {first}")
    return batch


def each_commit(engine: Engine, context: grpc.ServicerContext) -> Iterator[None]:
    """Yield now, and then after each commit or idle second, until the client leaves."""
    while context.is_active():
        height = engine.height
        yield
        engine.require_running()  # only now, or it would keep back what it has just committed
        engine.wait_beyond(height, timeout=1.0)
