"""Which of an aggregate's signs no coalition of a given stake could have changed.

The coalition may own any part of any seat's stake, or bring stake of its own, and may send anything
at any quality. Its best move against a sign is always the same: own the sign's backers, those of
the highest quality first, and vote against it at top quality. So the answer is exact.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
    """It holds eight priors at a time, and three numbers for each sign."""
    from priorchain.priors.backing import SEATS_AT_ONCE, Backing  # Numba is slow to load

    if not aggregate.nonzeros:
        return Certificate(0, 0, 0)
    seated, total = sum(seat.stake for seat in seats), sum(seat.weight for seat in seats)
    coalition = min(coalition, seated)  # so that, as with all weights, int64 is enough
    ranked = sorted((seat for seat in seats if seat.weight), key=lambda seat: -seat.quality)
    backing = Backing(aggregate, coalition)
    for start in range(0, len(ranked), SEATS_AT_ONCE):
        group = ranked[start : start + SEATS_AT_ONCE]
        backing.add([(prior_of(seat.prior_id), seat.stake, seat.quality) for seat in group])
    # The loyal backers must outweigh the other seats and the coalition, and clear the floor.
    outweighs = 2 * backing.weight - backing.owned_weight > total + coalition * top_quality
    is_certain = outweighs & (backing.stake > coalition + seated // 3)
    return Certificate(aggregate.nonzeros, int(is_certain.sum()), int(backing.weight.min()))
