"""Streams that follow the ledger as blocks are committed."""

from collections.abc import Iterator

import grpc

from priorchain.consensus.engine import Engine
from priorchain.views.paging import MAX_INDEX, MAX_PAGE
from priorchain_ledger.ledger import R
from priorchain_ledger.records import Key


def follow(
    engine: Engine, context: grpc.ServicerContext, kind: type[R], *prefix: object, after: int
) -> Iterator[R]:
    """Records in sequence as they are committed. No snapshot is held while a client reads."""
    at_once = 1 if kind.is_bulky else MAX_PAGE
    position: Key = (min(after, MAX_INDEX),)
    for _ in each_commit(engine, context):
        while True:
            with engine.store.snapshot() as ledger:
                batch = ledger.scan(kind, *prefix, after=position, limit=at_once)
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
