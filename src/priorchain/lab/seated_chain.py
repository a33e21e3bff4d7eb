"""A schema on a chain of its own, with named keys seated in it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.genesis import Genesis, GenesisAccount
from priorchain.chain.keys import Key
from priorchain.chain.parameters import Parameters
from priorchain.chain.signals import NEWEST_VERSION
from priorchain.priors import Schema
from priorchain.simulation.chain import LocalChain
from priorchain.simulation.rounds import RoundDriver
from priorchain_ledger import Amount, money
from priorchain_ledger.hashing import sha256
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Seat

STAKE, BALANCE = Amount.tokens(7_000), Amount.tokens(100_000)
WINDOW_MS = 60_000


@cache
def key_of(name: str) -> Key:
    return Key.from_seed(sha256(name.encode()))


FOUNDER = key_of("founder")


class SeatedChain(RoundDriver):
    def __init__(
        self,
        path: Path,
        schema: Schema,
        agents: Mapping[Key, Amount],
        validators: Mapping[Key, Amount],
    ) -> None:
        """They join in order, and may be refused. The founder is the schema's admin."""
        self.stakes = {**agents, **validators}
        super().__init__(LocalChain(path, self._genesis(), FOUNDER), schema.name)
        chain, everyone = self.chain, enumerate([FOUNDER, *self.stakes])
        chain.run(*(chain.sign(key, register={"name": f"n{n}"}) for n, key in everyone))
        rules = replace(schema.rules, window_ms=WINDOW_MS, interval_ms=0)
        # Nodes never read a basis, and the members have already applied it.
        schema = replace(
            schema, rules=rules, basis_parts=(), admins=(FOUNDER.address,), approvals=1
        )
        chain.send(FOUNDER, create_schema={"definition": wire.encode(schema.to_wire())})
        chain.send(FOUNDER, fund={"schema": self.name, "amount": BALANCE.share(1, 2)})
        for role, keys in [(pb.ROLE_AGENT, agents), (pb.ROLE_VALIDATOR, validators)]:
            chain.block(
                *(chain.sign(key, join={"schema": self.name, "role": role}) for key in keys)
            )
        self.seated = {seat.address for seat in chain.read(lambda ledger: ledger.scan(Seat))}

    def balance(self, key: Key) -> Amount:
        return self.chain.read(money.held, key.address, Pool.FREE)

    def play(self, phase: pb.Phase.ValueType, contents: Mapping[Key, bytes | None]) -> None:
        self.play_phase(phase, contents, self._deliver)

    def _deliver(self, window: int, raws: dict[Key, bytes]) -> None:
        """In as few blocks as can hold them, and do their work."""
        queue, largest = iter(raws.values()), max(map(len, raws.values()), default=1)
        at_once = min(self.chain.genesis.parameters.max_block_bytes // largest, 30)
        while batch := list(islice(queue, at_once)):
            self.chain.run(*batch)

    def _genesis(self) -> Genesis:
        accounts = [
            GenesisAccount(address=key.address, balance=BALANCE, stake=stake)
            for key, stake in self.stakes.items()
        ]
        node = GenesisAccount(
            address=FOUNDER.address, balance=BALANCE, stake=STAKE, node_key=FOUNDER.public
        )
        return Genesis(
            chain_id="lab",
            time_ms=0,
            protocol_version=NEWEST_VERSION,
            parameters=Parameters(max_block_gap_ms=WINDOW_MS),
            accounts=(node, *accounts),
        )
