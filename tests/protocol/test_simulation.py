import os
import random
import subprocess
import sys

import pytest

from priorchain import v1 as pb
from priorchain.protocol.audit import audit
from tests.protocol.simulation import BLOCKS, Simulation, new_chain

# If these change, old ledgers no longer replay: that takes a new protocol version.
FINAL_HASHES = {
    1: "055521e77d0e89b07a429fe9548b81bdcde28db6985dc8407800e8434c3da6fd",
    2: "1c0384006248ce4f63268dbad68530052e59a425079029aaa4b98f4f00fccff9",
}


@pytest.mark.parametrize("seed", FINAL_HASHES)
def test_random_traffic_keeps_the_supply_and_hashes_alike_everywhere(tmp_path, pytestconfig, seed):
    command = [sys.executable, "-m", "tests.protocol.simulation", tmp_path / "twin.db", str(seed)]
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
        assert set(simulation.outcomes()) == set(pb.Outcome.values()) - {0}
        assert set(simulation.causes()) == set(pb.Cause.values()) - {0, pb.CAUSE_DOUBLE_SIGNING}
        assert len(simulation.reasons) >= 15
