"""Who is paid. One run seats every kind of free rider beside the honest members."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from priorchain import v1 as pb
from priorchain.chain.standings import standings_in
from priorchain.lab.consortium import Consortium, LazyVoter
from priorchain.lab.desks import Desks
from priorchain.lab.seated_chain import STAKE, key_of
from priorchain.member.corpus import Pair
from priorchain.priors import Bank, Prior, aggregate_priors
from priorchain.priors.pay import CHECKS, MAX_CHECK
from priorchain.roles import Behaviour
from priorchain.roles.agent import show
from priorchain.simulation import attacks

FEW_LABELS, SPLIT = "honest, with few of the others' labels", "honest, split over three accounts"
_NOISE_IN_COPIES = 0.2  # the share of their signs that is flipped
_RIDER_STAKE = STAKE.share(1, 4)  # so that together they hold a quarter of each role's stake


@dataclass(frozen=True)
class Pay:
    who: str
    share: float  # of the honest members' mean in its role, for each staked token, net of bonds
    burned: float  # tokens


def study_pay(
    desks: Desks, seed: int, path: Path, on_round: Callable[[int], None]
) -> tuple[list[Pay], list[Bank]]:
    """Also the bank after each round."""
    chance = np.random.default_rng(seed)
    honest = {f"honest-{at}": desks.learner(own) for at, own in enumerate(_with_a_stranger(desks))}
    agents: dict[str, Behaviour] = {name: one.behaviour for name, one in honest.items()}
    whole = _OncePerRound(desks.learner(desks.spare).behaviour)
    parts = {f"{SPLIT} {at}": _Account(whole, is_first=not at) for at in range(3)}
    lazy = _lazy_voters(chance)
    riders = _riders(desks, chance, lambda: consortium)
    stakes = dict.fromkeys([*riders, *lazy], _RIDER_STAKE) | dict.fromkeys(parts, STAKE.share(1, 3))
    voters = desks.voters(honest)
    consortium: Consortium = Consortium(
        path, desks.kind, agents | parts | riders, voters, lazy, stakes
    )
    with closing(consortium.chain):
        banks = []
        for _ in range(desks.rounds):
            consortium.play_round()
            banks.append(consortium.bank())
            on_round(1)
    standings = {consortium.names[one.address]: one for one in standings_in(consortium.records)}

    def rate(name: str, *, as_agent: bool) -> float:
        one = standings[name]
        net = int(one.as_agent) - int(one.lost) if as_agent else int(one.as_validator)
        return net / consortium.stakes[key_of(name)]

    def row(who: str, names: Sequence[str], *, as_agent: bool = True) -> Pay:
        usual = fmean(rate(name, as_agent=as_agent) for name in (honest if as_agent else voters))
        ours = fmean(rate(name, as_agent=as_agent) for name in names)
        return Pay(
            who,
            ours / usual if usual else float("nan"),
            sum(standings[one].lost for one in names) / 1e6,
        )

    *usual, stranger = honest
    return [
        row(
            "the honest agent who earned least",
            [min(usual, key=lambda name: rate(name, as_agent=True))],
        ),
        row(FEW_LABELS, [stranger]),
        row(SPLIT, list(parts)),
        row(
            "the honest validator who earned least",
            [min(voters, key=lambda name: rate(name, as_agent=False))],
            as_agent=False,
        ),
        *(row(name, [name]) for name in riders),
        *(row(name, [name], as_agent=False) for name in lazy),
    ], banks


def _with_a_stranger(desks: Desks) -> list[list[Pair]]:
    """The last member keeps its four desks, of which the others keep only one."""
    *others, stranger = desks.honest
    public = {one.completion for one in desks.sample}
    its_own = sorted({one.completion for one in stranger} - public)[:3]
    return [*([one for one in own if one.completion not in its_own] for own in others), stranger]


def _riders(
    desks: Desks, chance: np.random.Generator, chain: Callable[[], Consortium]
) -> dict[str, Behaviour]:
    def last_priors() -> list[Prior]:
        turns = chain().records[-1].submissions if chain().records else ()
        return [
            chain().prior(one.prior_id)
            for one in turns
            if chain().names[one.address].startswith("honest-")
        ]

    def last_aggregate() -> Prior | None:
        found = chain().records[-1].aggregate.id if chain().records else b""
        return chain().prior(found) if found else None

    def average() -> Prior | None:
        priors = last_priors()
        return aggregate_priors(priors, [1] * len(priors)) if priors else None

    def copying(source: Callable[[], Prior | None], noise: float) -> Behaviour:
        def copy(bank: Bank) -> Prior | None:
            prior = source()
            return prior and Prior.from_signs(
                attacks.invert_some(prior.signs(), noise, chance), prior.scales
            )

        return copy

    own = _OncePerRound(desks.learner(desks.spare).behaviour)
    sources = {"a prior": lambda: next(iter(last_priors()), None), "the aggregate": last_aggregate}
    found: dict[str, Behaviour] = {
        "random signs": attacks.Corrupted(_Account(own, is_first=True), attacks.noise, "random"),
        "inverted priors": attacks.Corrupted(_Account(own), attacks.inversion, "inverted"),
        **{f"copies of {name}": copying(source, 0) for name, source in sources.items()},
        **{
            f"copies of {name}, with noise": copying(one, _NOISE_IN_COPIES)
            for name, one in sources.items()
        },
        "the median of the last priors": copying(average, 0.01),
        "the public sample alone": desks.learner(desks.sample, adds_noise=False).behaviour,
    }
    if desks.epsilon:
        found["the public sample alone, with privacy noise"] = desks.learner(desks.sample).behaviour
    return found


def _lazy_voters(chance: np.random.Generator) -> dict[str, LazyVoter]:
    """Each finds every prior good, so as not to be in the way."""

    def sending(
        gains: Callable[[int], Sequence[int]], checks: Callable[[pb.Round], Sequence[int]]
    ) -> LazyVoter:
        def vote(count: int, is_scoring: bool, last: pb.Round) -> pb.Ballot:
            if not is_scoring:
                return pb.Ballot(gains=gains(count))
            return pb.Ballot(
                gains=gains(count), work=[True] * count, checks=checks(last) or [1] * CHECKS
            )

        return vote

    def drawn(count: int, most: int = MAX_CHECK) -> list[int]:
        return [int(one) for one in chance.integers(-most, most, count)]

    def copied(last: pb.Round) -> Sequence[int]:
        return next((vote.checks for vote in last.validations if vote.is_checked), [])

    return {
        "constant ballots": sending(lambda count: [50] * count, lambda last: []),
        "random ballots": sending(drawn, lambda last: drawn(CHECKS)),
        "copied ballots": sending(lambda count: [50] * count, copied),
    }


class _OncePerRound:
    """One learner behind several accounts."""

    def __init__(self, behaviour: Behaviour) -> None:
        self.behaviour = behaviour
        self.prior: Prior | None = None


@dataclass(frozen=True)
class _Account:
    shared: _OncePerRound
    is_first: bool = False

    def __call__(self, bank: Bank) -> Prior | None:
        if self.is_first:
            self.shared.prior = self.shared.behaviour(bank)
        return self.shared.prior

    def observe(self, aggregate: Prior) -> None:
        if self.is_first:
            show(aggregate, self.shared.behaviour)
