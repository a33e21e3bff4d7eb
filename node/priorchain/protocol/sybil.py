"""What it would have cost an outsider to decide a round, with any number of identities."""

from collections.abc import Sequence

from priorchain import v1 as pb
from priorchain.priors import Rules


def bound(agents: Sequence[pb.Submission], rules: Rules, top_quality: int) -> pb.SybilBound:
    seated = sum(agent.stake for agent in agents)
    weight = sum(agent.weight for agent in agents)
    clears_floor = seated // 2 + 1  # x > (seated + x) / 3
    outweighs = weight // top_quality + 1
    return pb.SybilBound(
        seated_stake=seated,
        total_weight=weight,
        stake_to_set_sign=max(clears_floor, outweighs, rules.min_stake),
        free_seats=rules.agent_seats - len(agents),
        seat_price=rules.min_stake,
    )


def seats_for(stake: int, record: pb.Round) -> int:
    """The most agent seats that a stake could have taken.

    A newcomer displaces the smallest stake, so to keep k seats, all k must outbid the last
    incumbent displaced.
    """
    free = record.sybil_bound.free_seats
    seats = min(free, stake // record.sybil_bound.seat_price)
    for displaced, incumbent in enumerate(sorted(a.stake for a in record.submissions), start=1):
        if (free + displaced) * (incumbent + 1) <= stake:
            seats = free + displaced
    return seats
