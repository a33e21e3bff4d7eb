"""How much a schema's bank has gained in all, by the validators' appraisals."""

import math
from collections.abc import Sequence

from priorchain import v1 as pb


def total_after(record: pb.Round, earlier: Sequence[int]) -> int:
    """In micro-nats per token. `earlier` has the total after each round before, from round 0."""
    if record.outcome == pb.OUTCOME_ROLLED_BACK:
        return earlier[record.restored_round]
    return earlier[-1] + (record.aggregate.gain if record.aggregate.accepted else 0)


def perplexity_drop(total: int) -> float:
    """In per cent. A gain is a fall in the mean loss, whose exponential is the perplexity."""
    return -100 * math.expm1(-total / 1_000_000)


def drop_in_words(total: int) -> str:
    """An adapter's drop often rounds to 100%, which no perplexity can fall by."""
    drop = perplexity_drop(total)
    return f"{drop:z.1f}%" if drop <= 99.9 else "over 99.9%"
