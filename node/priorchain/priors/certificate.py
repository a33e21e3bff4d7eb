"""Which of an aggregate's signs no coalition of a given stake could have changed.

The coalition may own any part of any seat's stake, or bring stake of its own, and may send anything
at any quality. Its best move against a sign is always the same: own the sign's backers, those of
the highest quality first, and vote against it at top quality. So the answer is exact.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from priorchain import v1 as pb
from priorchain.priors.prior import Prior


@dataclass(frozen=True)
class Certificate:
    signs: int
    certain: int
    least_weight: int  # behind any one sign


def certify(
    aggregate: Prior,
    seats: Sequence[pb.Submission],
    prior_of: Callable[[bytes], Prior],
    coalition: int,
    top_quality: int,
) -> Certificate:
    signs = aggregate.signs().ravel()
    (places,) = signs.nonzero()
    seated = sum(seat.stake for seat in seats)
    coalition = min(coalition, seated)  # so that, as with all weights, int64 is enough
    weight, loyal_weight, stake = np.zeros((3, len(places)), np.int64)
    for seat in sorted((s for s in seats if s.weight), key=lambda seat: -seat.quality):
        backing = (prior_of(seat.prior_id).signs().ravel()[places] == signs[places]) * seat.stake
        owned = np.minimum(np.maximum(coalition - stake, 0), backing)
        weight += backing * seat.quality
        loyal_weight += (backing - owned) * seat.quality
        stake += backing
    against = sum(seat.weight for seat in seats) - weight + coalition * top_quality
    is_certain = (loyal_weight > against) & (3 * (stake - coalition) > seated)
    return Certificate(len(places), int(is_certain.sum()), int(weight.min()) if len(places) else 0)
