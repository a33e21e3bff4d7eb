"""The studies of accountability, for each seed: pay, fitting to one's own records, and blame."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from priorchain.lab.blame import Blame, study_blame
from priorchain.lab.desks import Desks, values_of
from priorchain.lab.pay import Pay, study_pay
from priorchain.member.kinds.classifier import ClassifierInfo
from priorchain.member.progress import Progress, logged
from priorchain.member.serving.recovery import RECOVERY_ROUNDS
from priorchain.priors import Bank
from priorchain.simulation.records import corpus_of

STUDIES = ("pay", "private-pay", "blame")
_EARLY = 6  # rounds, after which an adapter is still worse than working alone on some answers


@dataclass(frozen=True)
class OwnFit:
    """Shares right for one member, on its own answers and on the others."""

    alone: float
    bank: tuple[float, float]
    with_own: tuple[float, float]


@dataclass
class Accounts:
    """Each list has an entry for each seed."""

    pay: dict[str, list[list[Pay]]] = field(default_factory=dict)  # by the schema's privacy
    own: list[OwnFit] = field(default_factory=list)
    blame: list[Blame] = field(default_factory=list)


def investigate(
    kind: str,
    model: Any,
    studies: tuple[str, ...],
    seeds: tuple[int, ...],
    rounds: int | None,
    progress: Progress,
) -> Accounts:
    found, is_classifier = Accounts(), kind == ClassifierInfo.name
    usual_epsilon = ClassifierInfo.default_epsilon if is_classifier else 8.0
    rounds = rounds or (4 if is_classifier else 16)
    for seed in seeds:
        for study in studies:
            is_private = study == "private-pay" or (study == "blame" and is_classifier)
            epsilon = usual_epsilon if is_private else None
            total = rounds + RECOVERY_ROUNDS * (study == "blame" and not is_classifier)
            with (
                TemporaryDirectory() as scratch,
                progress(f"Seed {seed}: {study}", total) as advance,
            ):
                desks, ledger = (
                    Desks.deal(kind, model, epsilon, rounds, seed, Path(scratch)),
                    Path(scratch, "db"),
                )
                if study == "blame":
                    found.blame.append(study_blame(desks, seed, ledger, advance))
                    continue
                pay, banks = study_pay(desks, seed, ledger, advance)
                found.pay.setdefault(f"ε = {epsilon:g}" if epsilon else "no privacy", []).append(
                    pay
                )
                if not (epsilon or is_classifier):
                    found.own.append(study_own(desks, banks[:_EARLY][-1]))
    return found


def study_own(desks: Desks, bank: Bank) -> OwnFit:
    records, kind = desks.spare, desks.kind
    known = {one.completion for one in records}
    own, others = (
        desks.tester([one for one in desks.test if (one.completion in known) == is_own])
        for is_own in (True, False)
    )
    values = values_of(bank)
    fitted = kind.fitted_to(desks.model, values, corpus_of(records), logged)
    return OwnFit(
        alone=own(*kind.fitted_alone(desks.model, corpus_of(records), logged)).accuracy or 0.0,
        bank=(own(kind, values).accuracy or 0.0, others(kind, values).accuracy or 0.0),
        with_own=(own(*fitted).accuracy or 0.0, others(*fitted).accuracy or 0.0),
    )
