"""Whether joining helped, and who helped or harmed. Nothing here is sent anywhere."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

import torch

from priorchain.client import Client
from priorchain.client.names import AddressBook
from priorchain.member.kinds import kind_of
from priorchain.member.kinds.interface import Kind, Tester
from priorchain.member.measures.marks import Marks
from priorchain.member.progress import Progress
from priorchain.priors import MICRO
from priorchain.priors.revote import History


@dataclass(frozen=True)
class AnswerScore:
    """Shares that are right."""

    answer: str  # or label
    records: int
    alone: float
    bank: float


@dataclass(frozen=True)
class Alone:
    """One's own records with no network, beside the bank."""

    alone: Marks
    bank: Marks

    @property
    def by_answer(self) -> list[AnswerScore]:
        """Those on which joining cost most are first."""
        alone, bank = self.alone.by_answer(), self.bank.by_answer()
        scores = [
            AnswerScore(one, len(bank[one]), fmean(alone[one]), fmean(bank[one])) for one in bank
        ]
        return sorted(scores, key=lambda score: (score.bank - score.alone, score.answer))


@dataclass(frozen=True)
class MemberEffect:
    name: str
    address: str
    gain: float  # in nats: how much higher the loss is, when the rounds are voted without it


def effects(
    client: Client, name: str, last: int, test: Tester, progress: Progress
) -> list[MemberEffect]:
    """The largest first."""
    history, names = client.history(name), AddressBook(client)
    kind, found = kind_of(history.schema, history.basis()), []
    with progress("Voting again without each member", len(history.members(last))) as advance:
        for address, gain in gains_by_member(history, kind, last, test):
            found.append(MemberEffect(names.name(address), address, gain))
            advance(1)
    return sorted(found, key=lambda effect: -effect.gain)


def gains_by_member(
    history: History, kind: Kind, last: int, test: Tester
) -> Iterator[tuple[str, float]]:
    def loss_without(absent: list[str]) -> float:
        values = torch.from_numpy(history.without(absent, last).values / MICRO).float()
        return test(kind, values).loss

    with_all = loss_without([])
    for address in history.members(last):
        yield address, loss_without([address]) - with_all
