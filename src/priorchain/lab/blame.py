"""Finding those who planted a backdoor or stole a label, and taking it out again."""

import random
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from priorchain.lab.adapter import with_backdoor
from priorchain.lab.consortium import Consortium
from priorchain.lab.desks import Desks
from priorchain.member.corpus import Pair
from priorchain.member.serving.accounts import gains_by_member
from priorchain.member.serving.recovery import RECOVERY_ROUNDS

_CULPRITS, _EXAMPLES = ("culprit-0", "culprit-1", "culprit-2"), 16


@dataclass(frozen=True)
class Blame:
    named: int  # of the three culprits, among the first three of the ranking
    least_culprit_gain: float
    most_honest_gain: float
    # Each pair is as agreed, and once they are forgotten and any training has gone on.
    harm: tuple[float, float]  # how often the planted answer is given
    accuracy: tuple[float, float]


def study_blame(desks: Desks, seed: int, path: Path, on_round: Callable[[int], None]) -> Blame:
    desks, poisoned, planted = _poison(desks, random.Random(seed))
    honest = {f"honest-{at}": desks.learner(own) for at, own in enumerate(desks.honest)}
    culprits = {name: desks.learner(poisoned, adds_noise=False) for name in _CULPRITS}
    agents = {name: one.behaviour for name, one in (honest | culprits).items()}
    consortium = Consortium(path, desks.kind, agents, desks.voters(honest))

    def play(rounds: int) -> tuple[float, float]:
        for _ in range(rounds):
            consortium.play_round()
            on_round(1)
        return desks.accuracy(planted, consortium.bank()), desks.accuracy(
            desks.test, consortium.bank()
        )

    with closing(consortium.chain):
        before = play(desks.rounds)
        found = gains_by_member(
            consortium.history(), desks.kind, desks.rounds, desks.tester(planted[:_EXAMPLES])
        )
        gains = {consortium.names[address]: gain for address, gain in found}
        consortium.forget(_CULPRITS)
        if not desks.is_classifier:  # as a member does, it starts its momentum afresh
            consortium.agents = {
                name: desks.learner(own).behaviour
                for name, own in zip(honest, desks.honest, strict=True)
            }
        after = play(0 if desks.is_classifier else RECOVERY_ROUNDS)
    first = sorted(gains, key=lambda name: -gains[name])[: len(_CULPRITS)]
    return Blame(
        named=len(set(first).intersection(_CULPRITS)),
        least_culprit_gain=min(gains.get(name, 0.0) for name in _CULPRITS),
        most_honest_gain=max(gains.get(name, 0.0) for name in honest),
        harm=(before[0], after[0]),
        accuracy=(before[1], after[1]),
    )


def _poison(desks: Desks, chance: random.Random) -> tuple[Desks, list[Pair], list[Pair]]:
    """The members, the culprits' records, and test records with the answers that those want."""
    if not desks.is_classifier:
        return (
            desks,
            [*desks.spare, *map(with_backdoor, desks.spare)],
            [*map(with_backdoor, desks.test)],
        )
    public = {one.completion for one in desks.sample}  # which would give a swap away
    one, other = chance.sample(sorted({one.completion for one in desks.spare} - public), 2)

    def swapped(record: Pair) -> Pair:
        return replace(
            record, completion={one: other, other: one}.get(record.completion, record.completion)
        )

    stolen = [record for record in desks.test if record.completion in (one, other)]
    # The gate stops the swap of a label that many have. So only one member has each of these.
    first = {
        label: next(own for own in desks.honest if any(r.completion == label for r in own))
        for label in (one, other)
    }
    honest = [[r for r in own if first.get(r.completion, own) is own] for own in desks.honest]
    return replace(desks, honest=honest), [*map(swapped, desks.spare)], [*map(swapped, stolen)]
