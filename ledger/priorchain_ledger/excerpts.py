"""Storing each prior once: its bytes are cut out of the block that brought it, and put back."""

import struct
from collections.abc import Callable, Iterable
from dataclasses import replace

from priorchain_ledger.ledger import Writes
from priorchain_ledger.records import PriorUse, StoredBlock, StoredPrior

# Where a prior goes in what is left of the block, and its id.
EXCERPT = struct.Struct(">I32s")


def as_stored(writes: Writes) -> Writes:
    """A block's writes, with its priors cut out of it and its height noted on each."""
    priors = [prior for prior in writes.get(StoredPrior, {}).values() if prior]
    if not (priors and writes.get(StoredBlock)):
        return writes
    (block,) = writes[StoredBlock].values()
    return writes | {
        StoredBlock: {block.key(): _without(block, priors)},
        PriorUse: {prior.key(): PriorUse(prior.id, block.height) for prior in priors},
    }


def whole(block: StoredBlock, read_prior: Callable[[bytes], bytes]) -> StoredBlock:
    parts, start = [], 0
    for offset, prior_id in EXCERPT.iter_unpack(block.excerpts):
        parts += [block.data[start:offset], read_prior(prior_id)]
        start = offset
    return replace(block, data=b"".join([*parts, block.data[start:]]), excerpts=b"")


def _without(block: StoredBlock, priors: Iterable[StoredPrior]) -> StoredBlock:
    """Priors are written in the order of their transactions. An aggregate is in none of them."""
    rest, excerpts, start = bytearray(), bytearray(), 0
    for prior in priors:
        if (found := block.data.find(prior.data, start)) >= 0:
            rest += block.data[start:found]
            excerpts += EXCERPT.pack(len(rest), prior.id)
            start = found + len(prior.data)
    return replace(block, data=bytes(rest) + block.data[start:], excerpts=bytes(excerpts))
