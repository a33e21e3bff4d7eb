"""One scenario's chain: its honest and hostile keys, and how timely the hostile ones are."""

import math
from dataclasses import replace
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.lab.populations import Population
from priorchain.lab.scenarios import Scenario, Timeliness
from priorchain.lab.seated_chain import STAKE, WINDOW_MS, SeatedChain, key_of
from priorchain_ledger import Amount


class ScenarioChain(SeatedChain):
    def __init__(
        self, path: Path, population: Population, scenario: Scenario, percent: int
    ) -> None:
        self._conduct = scenario.timeliness
        self.agents = [key_of(f"agent-{n}") for n in range(len(population.honest))]
        self.validators = [key_of(f"validator-{n}") for n in range(len(population.holdouts))]
        count = scenario.identities or math.ceil(len(self.agents) * percent / (100 - percent))
        self.attackers = [key_of(f"attacker-{n}") for n in range(count)] if scenario.attack else []
        self.hostile_validators = [key_of("hostile-validator")] if scenario.ballot_attack else []

        def stakes(honest: list[Key], hostile: list[Key]) -> dict[Key, Amount]:
            theirs = Amount(STAKE * len(honest)).share(percent, 100 - percent)
            return dict.fromkeys(honest, STAKE) | {
                key: theirs.share(1, len(hostile)) for key in hostile
            }

        schema = population.schema
        schema = replace(schema, rules=replace(schema.rules, agent_seats=scenario.agent_seats))
        if scenario.has_allow_list:
            schema = replace(
                schema,
                allowed_agents=tuple(key.address for key in self.agents),
                allowed_validators=tuple(key.address for key in self.validators),
            )
        agents, validators = (
            stakes(self.agents, self.attackers),
            stakes(self.validators, self.hostile_validators),
        )
        super().__init__(path, schema, agents, validators)

    def _deliver(self, window: int, raws: dict[Key, bytes]) -> None:
        hostile = {k: raws.pop(k) for k in (*self.attackers, *self.hostile_validators) if k in raws}
        withholds = self._conduct == Timeliness.SILENT or (
            self._conduct == Timeliness.NEVER_OPENS and window == pb.WINDOW_OPEN
        )
        if hostile and self._conduct == Timeliness.LATE:
            self.chain.run(*raws.values())
            self.chain.run(*hostile.values(), after_ms=WINDOW_MS - 10)
        else:
            super()._deliver(window, raws if withholds else raws | hostile)
