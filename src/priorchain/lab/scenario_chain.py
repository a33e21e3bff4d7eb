"""A schema on a chain of its own, with honest and hostile keys seated in it."""

import math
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
from priorchain.lab.populations import Population
from priorchain.lab.scenarios import Scenario, Timeliness
from priorchain.simulation.chain import LocalChain
from priorchain.simulation.rounds import RoundDriver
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


class ScenarioChain(RoundDriver):
    def __init__(
        self, path: Path, population: Population, scenario: Scenario, percent: int
    ) -> None:
        self._conduct = scenario.timeliness
        self.agents = [_key(f"agent-{n}") for n in range(len(population.honest))]
        self.validators = [_key(f"validator-{n}") for n in range(len(population.holdouts))]
        self.stakes = dict.fromkeys([*self.agents, *self.validators], STAKE)
        odds = (percent, 100 - percent)
        count = scenario.identities or math.ceil(len(self.agents) * percent / (100 - percent))
        self.attackers = [_key(f"attacker-{n}") for n in range(count)] if scenario.attack else []
        for attacker in self.attackers:
            self.stakes[attacker] = Amount(STAKE * len(self.agents)).share(*odds).share(1, count)
        self.hostile_validators = [_key("hostile-validator")] if scenario.ballot_attack else []
        for validator in self.hostile_validators:
            self.stakes[validator] = Amount(STAKE * len(self.validators)).share(*odds)
        super().__init__(LocalChain(path, self._genesis(), _key("founder")), population.schema.name)
        self._found(population, scenario)

    def balance(self, key: Key) -> Amount:
        return self.chain.read(money.held, key.address, Pool.FREE)

    def play(self, phase: pb.Phase.ValueType, contents: Mapping[Key, bytes | None]) -> None:
        self.play_phase(phase, contents, self._deliver)

    def _deliver(self, window: int, raws: dict[Key, bytes]) -> None:
        hostile = [raws.pop(k) for k in (*self.attackers, *self.hostile_validators) if k in raws]
        withholds = self._conduct == Timeliness.SILENT or (
            self._conduct == Timeliness.NEVER_OPENS and window == pb.WINDOW_OPEN
        )
        if hostile and self._conduct == Timeliness.LATE:
            self.chain.run(*raws.values())
            self.chain.run(*hostile, after_ms=WINDOW_MS - 10)
        else:
            queue = iter([*raws.values(), *([] if withholds else hostile)])
            while batch := list(islice(queue, _PER_BLOCK)):
                self.chain.run(*batch)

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
        return Genesis(
            chain_id="lab",
            time_ms=0,
            protocol_version=NEWEST_VERSION,
            parameters=parameters,
            accounts=(node, *accounts),
        )

    def _found(self, population: Population, scenario: Scenario) -> None:
        founder, chain = _key("founder"), self.chain
        everyone = enumerate([founder, *self.stakes])
        chain.run(*(chain.sign(key, register={"name": f"n{n}"}) for n, key in everyone))
        rules = replace(
            population.schema.rules,
            window_ms=WINDOW_MS,
            interval_ms=0,
            agent_seats=scenario.agent_seats,
        )
        # Nodes never read a basis, and the population has already applied it.
        schema = replace(population.schema, rules=rules, basis_parts=())
        if scenario.has_allow_list:
            schema = replace(
                schema,
                allowed_agents=tuple(key.address for key in self.agents),
                allowed_validators=tuple(key.address for key in self.validators),
            )
        chain.send(founder, create_schema={"definition": wire.encode(schema.to_wire())})
        chain.send(founder, fund={"schema": self.name, "amount": BALANCE.share(1, 2)})
        for role, honest, hostile in [
            (pb.ROLE_AGENT, self.agents, self.attackers),
            (pb.ROLE_VALIDATOR, self.validators, self.hostile_validators),
        ]:
            join = {"schema": self.name, "role": role}
            chain.run(*(chain.sign(key, join=join) for key in honest))
            chain.block(*(chain.sign(key, join=join) for key in hostile))  # they may be refused
        self.seated = {seat.address for seat in chain.read(lambda ledger: ledger.scan(Seat))}
