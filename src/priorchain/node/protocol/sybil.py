"""What it would have cost to decide a round, with any number of identities."""

from collections.abc import Sequence
from functools import partial

from priorchain import v1 as pb
from priorchain.chain.parameters import Parameters
from priorchain.node.protocol import banks
from priorchain.priors import Rules
from priorchain.priors.certificate import certify
from priorchain.priors.voting import quality
from priorchain_ledger.ledger import Reader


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


def certificate(
    ledger: Reader, parameters: Parameters, record: pb.Round, coalition: int | None
) -> pb.Certificate | None:
    """By default, against three tenths of the seated stake."""
    if not record.HasField("aggregate"):
        return None
    if coalition is None:
        coalition = 3 * record.sybil_bound.seated_stake // 10
    prior_of, top_quality = partial(banks.prior_of, ledger), quality(parameters.max_gain)
    aggregate = prior_of(record.aggregate.id)
    found = certify(aggregate, record.submissions, prior_of, coalition, top_quality)
    return pb.Certificate(
        coalition_stake=coalition,
        signs=found.signs,
        certain_signs=found.certain,
        certain_share=1_000 * found.certain // found.signs,
        least_weight=found.least_weight,
    )
