"""Certificates, each worked out once: one reads every prior of its round."""

import threading

from cachetools import LRUCache, cached

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.parameters import Parameters
from priorchain.node.protocol import sybil
from priorchain_ledger import Reason, Rejected, history
from priorchain_ledger.hashing import sha256
from priorchain_ledger.store import Store

_ONE_AT_A_TIME = threading.Lock()  # the largest takes 80 MB


def _key(store: Store, limits: Parameters, record: pb.Round, coalition: int | None) -> object:
    """A record names each prior by its hash, so it settles the answer."""
    return sha256(wire.encode(record)), limits.max_gain, coalition


@cached(LRUCache(1_024), key=_key, condition=threading.Condition())
def certificate_of(
    store: Store, limits: Parameters, record: pb.Round, coalition: int | None
) -> pb.Certificate | None:
    """Whoever asks for one that is being worked out waits for it."""
    with _ONE_AT_A_TIME, store.snapshot() as ledger:
        return sybil.certificate(ledger, limits, record, coalition)


def certificate_unless_pruned(
    store: Store, limits: Parameters, record: pb.Round, coalition: int | None = None
) -> tuple[pb.Certificate | None, str]:
    """If the round's priors are gone, why. The rest of a Sybil bound is in the round's record."""
    try:
        return certificate_of(store, limits, record, coalition), ""
    except Rejected as refusal:
        if refusal.reason != Reason.PRUNED:
            raise
    with store.snapshot() as ledger:
        return None, str(history.pruned(ledger, f"a prior of round {record.number}"))
