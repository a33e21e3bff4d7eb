"""The commands in docs/nodes.md, each operator in a network namespace of their own."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from priorchain.node.server.home import NodeHome
from tests.live import configure, eventually, manual, need

STEPS = manual("nodes.md") | manual("consortium.md")


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


class Machine:
    def __init__(self, stack, switch, number, home):
        self.name, self.port, self.home = f"{switch}-{number}", f"port{number}", NodeHome(home)
        self._stack, self._switch, host = stack, switch, f"10.77.0.{number + 1}"
        self._environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PRIORCHAIN_HOME": str(home),
            "PRIORCHAIN_PASSPHRASE": "secret",
            "HOST": host,
        }
        ip(f"netns add {self.name}")
        stack.callback(ip, f"netns delete {self.name}")
        ip(f"-n {switch} link add {self.port} up type veth peer name eth0 netns {self.name}")
        for command in (f"address add {host}/24 dev eth0", "link set eth0 up", "link set lo up"):
            ip(f"-n {self.name} {command}")
        self.plug_into("left")

    def plug_into(self, bridge):
        ip(f"-n {self._switch} link set {self.port} master {bridge}")

    def spawn(self, script, **variables):
        command = ["ip", "netns", "exec", self.name, "bash", "-ec", script]
        return subprocess.Popen(command, env=self._environment | variables, stdout=subprocess.PIPE)

    def run(self, script, **variables):
        with self.spawn(script, **variables) as process:
            output = process.stdout.read()
        assert process.returncode == 0, script
        return output

    def ask(self, command):
        return json.loads(self.run(f"priorchain {command} --json"))

    def start(self, genesis):
        if genesis != self.home.genesis_file:
            shutil.copy(genesis, self.home.genesis_file)
        self.serve(STEPS["start the node"])

    def serve(self, script, **variables):
        self._stack.enter_context(self.spawn(script, **variables))
        self._stack.callback(os.kill, eventually(self.home.pid), signal.SIGTERM)

    def is_ready(self):
        with self.spawn("priorchain node status --json 2>/dev/null") as process:
            return json.load(process.stdout).get("problem") == ""


@pytest.fixture
def machines(cometbft, tmp_path):
    need(os.geteuid() == 0 and shutil.which("ip"), "root and iproute2")
    switch = f"priorchain-{secrets.token_hex(3)}"
    with ExitStack() as stack:
        ip(f"netns add {switch}")
        stack.callback(ip, f"netns delete {switch}")
        for bridge in ("left", "right"):
            ip(f"-n {switch} link add {bridge} up type bridge")
        yield [Machine(stack, switch, number, tmp_path / str(number)) for number in range(5)]


def each(function, machines):
    with ThreadPoolExecutor(len(machines)) as threads:
        return list(threads.map(function, machines))


def test_operators_start_a_network_that_heals_a_partition_and_takes_a_late_node(machines):
    *founders, late = machines
    first, genesis = founders[0], founders[0].home.genesis_file
    each(lambda machine: machine.run(STEPS["each company"], ME="owner"), founders)
    configure(first.home, listen="0.0.0.0:7450", allow_plaintext=True)
    people = each(lambda m: m.ask("node show") | m.ask("keys show owner"), founders)
    newcomer = late.ask("keys new owner")["address"]
    first.run(STEPS["a new genesis"])
    for who in people:
        first.run(
            STEPS["for each founder"],
            ADDRESS=who["address"],
            NODE_KEY=who["node_key"],
            PEER=who["peer"],
        )
    assert first.ask("genesis show")["tolerated_failures"] == 1
    each(lambda machine: machine.start(genesis), founders)
    each(lambda machine: eventually(machine.is_ready), founders)

    # Two against two. Each side takes a payment, which it cannot commit alone.
    pay, sides = f"transfer owner {newcomer} 400", [founders[0], founders[3]]
    receipts = [first.ask(pay)["receipt"]]
    for machine in founders[2:]:
        machine.plug_into("right")
    with ThreadPoolExecutor(2) as threads:
        payments = [threads.submit(machine.ask, pay) for machine in sides]
        time.sleep(1)  # for a block that was already decided
        before = each(lambda machine: machine.ask("node status")["height"], sides)
        time.sleep(2)
        assert each(lambda machine: machine.ask("node status")["height"], sides) == before
        assert not any(payment.done() for payment in payments)
        for machine in founders[2:]:
            machine.plug_into("left")
        receipts += [payment.result()["receipt"] for payment in payments]

    header = first.run(STEPS["a trusted header"]).decode().strip()
    late.serve(STEPS["to sync"], OTHER="10.77.0.1:7450", HEADER=header)
    eventually(late.is_ready)
    late.run(STEPS["to join"])

    def late_node_signs():
        (node,) = (n for n in first.ask("node status")["nodes"] if n["owner"] == newcomer)
        return node["power"] == 1_000 and node["signed_header"]

    eventually(late_node_signs)
    script = (
        "from priorchain import Client; c = Client('127.0.0.1:7450')\n"
        f"print(c.block({max(r['height'] for r in receipts) + 1}).state_hash.hex())\n"
        f"for i in {[r['transaction_id'] for r in receipts]}:\n"
        "    print(c.await_receipt(bytes.fromhex(i)).height)"
    )
    (answer,) = set(
        each(lambda machine: machine.run('python -c "$SCRIPT"', SCRIPT=script), founders)
    )
    assert list(map(int, answer.split()[1:])) == [receipt["height"] for receipt in receipts]
