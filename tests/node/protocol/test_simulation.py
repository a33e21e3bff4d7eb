import os
import random
import subprocess
import sys

import pytest

from priorchain import v1 as pb
from priorchain.node.protocol.audit import audit
from tests.node.protocol import wide_simulation
from tests.node.protocol.second_simulation import SecondSimulation
from tests.node.protocol.simulation import BLOCKS, Simulation, new_chain
from tests.node.protocol.third_simulation import ThirdSimulation

# If these change, old ledgers no longer replay: that takes a new protocol version.
FINAL_HASHES = {
    1: "8ed0d25dd9ded54978e080d27c4f3d229b5072818abe837784bc9fc6c1f34897",
    2: "a2165b8d84c11d33886c78ad0d85106258d8ef4fabd9e7051c1822d744a10770",
}
LATER_ACTIONS = {"unjail", "propose", "approve"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", FINAL_HASHES)
def test_random_traffic_keeps_the_supply_and_hashes_alike_everywhere(tmp_path, pytestconfig, seed):
    command = [
        sys.executable,
        "-m",
        "tests.node.protocol.simulation",
        tmp_path / "twin.db",
        str(seed),
    ]
    environment = os.environ | {"PYTHONHASHSEED": str(seed)}
    restarts, hashes = random.Random(seed), []
    with (
        subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=environment, cwd=pytestconfig.rootpath
        ) as twin,
        new_chain(tmp_path / "ledger.db") as chain,
    ):
        simulation = Simulation(chain, seed)
        for _ in range(BLOCKS):
            hashes.append(simulation.step())
            if restarts.random() < 0.1:
                chain.restart()
        assert twin.communicate()[0].split() == hashes
        assert audit(chain.store).head.state_hash.hex() == FINAL_HASHES[seed]

        # The traffic must have gone everywhere, or the above shows little.
        assert set(simulation.outcomes()) == set(pb.Outcome.values()) - {0, pb.OUTCOME_ROLLED_BACK}
        assert set(simulation.causes()) == set(pb.Cause.values()) - {
            0,
            pb.CAUSE_DOUBLE_SIGNING,
            pb.CAUSE_REFUND,
        }
        assert len(simulation.reasons) >= 15


@pytest.mark.slow
def test_every_action_and_fault_gives_the_hash_that_the_first_release_gives(tmp_path):
    state_hash, counts = wide_simulation.run(tmp_path / "ledger.db", seed=1, transactions=6_000)
    assert state_hash == "ec2d81dcab8844a9122670a6ec5628b0d054086e447058f5cc577f4eb2dad6cf"
    assert set(counts["actions done"]) == set(pb.Action.DESCRIPTOR.fields_by_name) - LATER_ACTIONS
    assert (len(counts["faults"]), len(counts["rounds"])) == (6, 4)
    assert counts["payouts"]["double_signing"] > 1


@pytest.mark.slow
@pytest.mark.parametrize("start", [1, 2], ids=["upgraded on the way", "from the genesis"])
def test_the_second_protocol_takes_every_action_and_fault_and_replays(tmp_path, start):
    _, counts = wide_simulation.run(tmp_path / "db", 1, 8_000, SecondSimulation, start)
    assert counts["last protocol"] == {"2": 1}
    assert set(counts["actions done"]) == set(pb.Action.DESCRIPTOR.fields_by_name)
    assert counts["rounds"]["rolled_back"] > 0 < counts["refusals"]["EXPIRED"]


@pytest.mark.slow
def test_the_third_protocol_takes_over_from_the_second_and_replays(tmp_path):
    _, counts = wide_simulation.run(tmp_path / "db", 1, 12_000, ThirdSimulation, 2)
    assert counts["last protocol"] == {"3": 1}
    assert set(counts["actions done"]) >= set(pb.Action.DESCRIPTOR.fields_by_name) - {"unjail"}
    assert counts["third protocol"]["forgettings"] > 0 < counts["payouts"]["refund"]
