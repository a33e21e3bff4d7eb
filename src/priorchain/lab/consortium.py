"""Named members who play rounds through the state machine, for the studies of accountability."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.lab.seated_chain import FOUNDER, STAKE, SeatedChain, key_of
from priorchain.member.kinds.interface import Kind
from priorchain.node.protocol import banks
from priorchain.priors import Bank, Prior
from priorchain.priors.revote import History
from priorchain.priors.schema import split_basis
from priorchain.priors.voting import STRENGTHS
from priorchain.roles import Behaviour, Judge
from priorchain.roles.agent import show
from priorchain.roles.validator import Examiner, ballot
from priorchain_ledger import Amount
from priorchain_ledger.hashing import sha256

# From the number of gains that are due, whether they are scores, and the last round's record.
LazyVoter = Callable[[int, bool, pb.Round], pb.Ballot]


@dataclass(frozen=True)
class Voter:
    judge: Judge
    examiner: Examiner


class Consortium(SeatedChain):
    def __init__(
        self,
        path: Path,
        kind: Kind,
        agents: Mapping[str, Behaviour],
        voters: Mapping[str, Voter],
        lazy: Mapping[str, LazyVoter] | None = None,
        stakes: Mapping[str, Amount] | None = None,
    ) -> None:
        self._kind, self.agents, self._voters, self._lazy = kind, dict(agents), voters, lazy or {}
        self.names: dict[str, str] = {
            key_of(name).address: name for name in (*agents, *voters, *self._lazy)
        }
        self.records: list[pb.Round] = []
        staked = {name: (stakes or {}).get(name, STAKE) for name in self.names.values()}
        roles = (
            {key_of(name): staked[name] for name in names}
            for names in (agents, [*voters, *self._lazy])
        )
        super().__init__(path, kind.schema, *roles)

    def prior(self, prior_id: bytes) -> Prior:
        return self.chain.read(banks.prior_of, prior_id)

    def play_round(self) -> None:
        bank = self.bank()
        offers = {key_of(name): agent(bank) for name, agent in self.agents.items()}
        self.play(pb.PHASE_SUBMIT, {key: one.data if one else None for key, one in offers.items()})
        opened = (turn for turn in self.round().submissions if turn.act == pb.ACT_OPENED)
        priors = {turn.address: self.prior(turn.prior_id) for turn in opened}
        self._vote(pb.PHASE_VALIDATE, len(priors), lambda voter: self._scores(voter, bank, priors))
        merged = self.aggregate() if self.open_round() else None
        if merged:
            self._vote(
                pb.PHASE_APPRAISE,
                len(STRENGTHS),
                lambda one: ballot(one.judge.appraise(bank, merged) or (), self._limit),
            )
        for voter in self._voters.values():
            voter.examiner.remember(priors, merged)
        for agent in self.agents.values():
            show(merged, agent)
        self.records.append(self.round())

    def history(self) -> History:
        kind = self._kind
        return History(
            kind.schema, self.round, self.prior, lambda: self.bank(0), lambda: kind.basis_data
        )

    def forget(self, names: Sequence[str]) -> None:
        addresses, last = [key_of(name).address for name in names], len(self.records)
        parts = split_basis(self.history().without(addresses, last).encode())
        for part in parts:
            self.chain.send(FOUNDER, store_basis_part={"data": part})
        forget = pb.Forget(addresses=addresses, round=last, bank_parts=map(sha256, parts))
        self.chain.send(
            FOUNDER, propose={"schema": self.name, "number": 1, "change": {"forget": forget}}
        )
        self.chain.block()
        self.records.append(self.round())
        self.agents = {name: agent for name, agent in self.agents.items() if name not in names}

    @property
    def _limit(self) -> int:
        return self.chain.genesis.parameters.max_gain

    def _scores(self, voter: Voter, bank: Bank, priors: dict[str, Prior]) -> bytes:
        gains = voter.judge.score(bank, list(priors.values())) or ()
        findings = voter.examiner.examine(len(self.records) + 1, bank, priors, voter.judge)
        return ballot(gains, self._limit, findings)

    def _vote(
        self, phase: pb.Phase.ValueType, count: int, honest: Callable[[Voter], bytes]
    ) -> None:
        last = self.records[-1] if self.records else pb.Round()
        ballots = {key_of(name): honest(voter) for name, voter in self._voters.items()}
        for name, lazy in self._lazy.items():
            ballots[key_of(name)] = wire.encode(lazy(count, phase == pb.PHASE_VALIDATE, last))
        self.play(phase, ballots)
