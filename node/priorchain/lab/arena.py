"""A schema on a chain of its own, with honest and hostile keys seated in it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain import transactions, wire
from priorchain.chain.genesis import Genesis, GenesisAccount
from priorchain.chain.keys import Key
from priorchain.chain.parameters import Parameters
from priorchain.lab.chain import LocalChain
from priorchain.lab.scenarios import Conduct, Scenario
from priorchain.lab.world import World
from priorchain.priors import Bank, Prior
from priorchain.protocol import banks
from priorchain.views import records as views
from priorchain_ledger import Amount, money
from priorchain_ledger.hashing import sha256
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Seat

STAKE, BALANCE = Amount.tokens(7_000), Amount.tokens(100_000)
WINDOW_MS = 60_000
_PER_BLOCK = 30  # the largest priors of the lab's shape then fit


@cache
def _key(name: str) -> Key:
    return Key.from_seed(sha256(name.encode()))


class Arena:
    def __init__(self, path: Path, world: World, scenario: Scenario, percent: int) -> None:
        self._conduct, self._name = scenario.conduct, world.schema.name
        self.agents = [_key(f"agent-{n}") for n in range(len(world.honest))]
        self.validators = [_key(f"validator-{n}") for n in range(len(world.holdouts))]
        self.stakes = dict.fromkeys([*self.agents, *self.validators], STAKE)
        odds = (percent, 100 - percent)
        count = scenario.identities or math.ceil(len(self.agents) * percent / (100 - percent))
        self.attackers = [_key(f"attacker-{n}") for n in range(count)] if scenario.attack else []
        for attacker in self.attackers:
            self.stakes[attacker] = Amount(STAKE * len(self.agents)).share(*odds).share(1, count)
        self.hostile_validators = [_key("hostile-validator")] if scenario.voter else []
        for validator in self.hostile_validators:
            self.stakes[validator] = Amount(STAKE * len(self.validators)).share(*odds)
        self.chain = LocalChain(path, self._genesis(), _key("founder"))
        self._found(world, scenario)

    def round(self) -> pb.Round:
        return self.chain.read(views.any_round, self._name, None)

    def bank(self) -> Bank:
        return Bank.decode(self.chain.read(banks.encoded_as_of, self._name, 2**62))

    def prior(self, prior_id: bytes) -> Prior:
        return self.chain.read(banks.prior_of, prior_id)

    def balance(self, key: Key) -> Amount:
        return self.chain.read(money.held, key.address, Pool.FREE)

    def play(
        self, number: int, phase: pb.Phase.ValueType, acts: Mapping[Key, bytes | None]
    ) -> None:
        """Both windows of a phase. A key with no content passes."""
        seals, openings = {}, {}
        for key, content in sorted(acts.items(), key=lambda act: act[1] is None):
            if content is None:
                seals[key] = self.chain.sign(
                    key, pass_round={"schema": self._name, "round": number}
                )
                continue
            turn = {"schema": self._name, "round": number, "phase": phase}
            opening = pb.Open(**turn, salt=bytes(transactions.SALT_BYTES), content=content)  # type: ignore[arg-type]
            digest = transactions.seal_digest(self.chain.genesis.chain_id, key.address, opening)
            seals[key], openings[key] = (
                self.chain.sign(key, seal=turn | {"digest": digest}),
                opening,
            )
        self._window(phase, pb.WINDOW_SEAL, seals, self._conduct == Conduct.SILENT)
        opened = {key: self.chain.sign(key, open=opening) for key, opening in openings.items()}
        self._window(
            phase, pb.WINDOW_OPEN, opened, self._conduct in (Conduct.SILENT, Conduct.NEVER_OPENS)
        )

    def _window(self, phase: int, window: int, raws: dict[Key, bytes], withhold: bool) -> None:
        hostile = [raws.pop(k) for k in (*self.attackers, *self.hostile_validators) if k in raws]
        if hostile and self._conduct == Conduct.LATE:
            self.chain.run(*raws.values())
            self.chain.run(*hostile, after_ms=WINDOW_MS - 10)
        else:
            queue = iter([*raws.values(), *([] if withhold else hostile)])
            while batch := list(islice(queue, _PER_BLOCK)):
                self.chain.run(*batch)
        while ((now := self.round()).phase, now.window) == (phase, window):
            self.chain.block(after_ms=max(now.closes_in_ms, 1))

    def _genesis(self) -> Genesis:
        founder = _key("founder")
        accounts = [
            GenesisAccount(address=key.address, balance=BALANCE, stake=stake)
            for key, stake in self.stakes.items()
        ]
        node = GenesisAccount(
            address=founder.address, balance=BALANCE, stake=STAKE, node_key=founder.public
        )
        parameters = Parameters(max_block_gap_ms=WINDOW_MS)
        return Genesis(chain_id="lab", time_ms=0, parameters=parameters, accounts=(node, *accounts))

    def _found(self, world: World, scenario: Scenario) -> None:
        founder, chain = _key("founder"), self.chain
        everyone = enumerate([founder, *self.stakes])
        chain.run(*(chain.sign(key, register={"name": f"n{n}"}) for n, key in everyone))
        rules = replace(
            world.schema.rules, window_ms=WINDOW_MS, interval_ms=0, agent_seats=scenario.agent_seats
        )
        # Nodes never read a basis, and the world has already applied it.
        schema = replace(world.schema, rules=rules, basis_parts=())
        if scenario.has_allow_list:
            schema = replace(
                schema,
                allowed_agents=tuple(key.address for key in self.agents),
                allowed_validators=tuple(key.address for key in self.validators),
            )
        chain.send(founder, create_schema={"definition": wire.encode(schema.to_wire())})
        chain.send(founder, fund={"schema": self._name, "amount": BALANCE.share(1, 2)})
        for role, honest, hostile in [
            (pb.ROLE_AGENT, self.agents, self.attackers),
            (pb.ROLE_VALIDATOR, self.validators, self.hostile_validators),
        ]:
            join = {"schema": self._name, "role": role}
            chain.run(*(chain.sign(key, join=join) for key in honest))
            chain.block(*(chain.sign(key, join=join) for key in hostile))  # they may be refused
        self.seated = {seat.address for seat in chain.read(lambda ledger: ledger.scan(Seat))}
