"""Every command in docs/consortium.md, each company in a network namespace of its own."""

import os
import re
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from tests.cli.test_member import write_pairs
from tests.live import eventually, manual, need
from tests.member import checkpoints
from tests.node.consensus.cometbft.test_machines import Machine, each, ip

STEPS = manual("consortium.md")
# Rounds are quick here, and the usual budget would be spent before Dan came.
STEPS["run the member"] = STEPS["run the member"].rstrip() + " --private-rounds 200"
PATIENCE = 600  # seconds: four nodes and four models share the machine


class Company:
    def __init__(self, stack, machine, name, variables, steps_run):
        self.machine, self.name, self._stack = machine, name, stack
        self._variables, self._steps_run = variables, steps_run
        self.folder = Path(name).resolve()
        (self.folder / "records").mkdir(parents=True)

    def _script(self, step):
        self._steps_run.add(step)
        return f"cd {self.folder}\n{STEPS[step]}"

    def do(self, step, **variables):
        given = {name: str(value) for name, value in (self._variables | variables).items()}
        return self.machine.run(self._script(step), ME=self.name, **given).decode()

    def start(self, step):
        """In the background, as the shell's last command, so that a signal reaches it."""
        *before, last = self._script(step).splitlines()
        script = "\n".join([*before, f"exec {last} >>'{step}.log' 2>&1"])
        process = self._stack.enter_context(self.machine.spawn(script, ME=self.name))
        # A member that is told to stop may wait for the others, to open a seal.
        self._stack.callback(process.kill if "member" in step else process.terminate)
        return process

    def start_node(self, genesis):
        with suppress(shutil.SameFileError):
            shutil.copy(genesis, self.machine.home.genesis_file)
        self.start("start the node")

    def logs(self, pattern):
        """The match, once the member has logged it."""
        log = self.folder / "run the member.log"
        try:
            return eventually(
                lambda: log.exists() and re.search(pattern, log.read_text()), PATIENCE
            )
        finally:
            print(f"{self.name}: {log.read_text()[-2_000:]}")


@pytest.fixture
def switch(cometbft):
    need(os.geteuid() == 0 and shutil.which("ip"), "root and iproute2")
    name = f"priorchain-{secrets.token_hex(3)}"
    ip(f"netns add {name}")
    ip(f"-n {name} link add left up type bridge")
    yield name
    ip(f"netns delete {name}")


@pytest.mark.timeout(2_400)
def test_three_companies_admit_a_fourth_and_then_undo_its_rounds(
    switch, stack, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    variables, steps_run = {"MODEL": checkpoints.save(tmp_path / "model")}, set()
    everyone = ann, bob, cat, dan = [
        Company(stack, Machine(stack, switch, at, tmp_path / str(at)), name, variables, steps_run)
        for at, name in enumerate(["ann", "bob", "cat", "dan"])
    ]
    founders, genesis = everyone[:3], ann.machine.home.genesis_file
    write_pairs(ann.folder / "public.jsonl", range(1_000, 1_080))
    for at, company in enumerate(everyone):
        write_pairs(company.folder / "records/a.jsonl", range(100 * at, 100 * at + 80))

    def enact(step, **given):
        (number,) = re.findall(r"^Proposal (\d+)", ann.do(step, **given), re.MULTILINE)
        bob.do("approve", PROPOSAL=number)

    def seated_in(number):
        turns = cat.machine.ask(f"query round tickets --round {number}")["submissions"]
        return {turn["address"] for turn in turns if turn["act"] == "opened"}

    printed = each(lambda company: company.do("each company"), everyone)
    ann.do("a new genesis")
    for company, text in zip(everyone, printed, strict=True):
        told = dict(re.findall(r"^(address|node key|peer) +(\S+)", text, re.MULTILINE))
        variables[company.name.upper()] = told["address"]
        if company in founders:
            node = {"NODE_KEY": told["node key"], "PEER": told["peer"]}
            ann.do("for each founder", ADDRESS=told["address"], **node)
    three = {variables[name] for name in ("ANN", "BOB", "CAT")}
    for company in founders:
        company.start_node(genesis)
    each(lambda company: eventually(company.machine.is_ready, PATIENCE), founders)

    ann.do("create the schema")
    assert variables["CAT"] in bob.do("read the terms")
    for company in founders:
        company.start("run the member")
    ann.logs(r"round 1: accepted.*earned 16.666666 as agent and 3.333333 as validator")
    assert seated_in(1) == three

    dan.start_node(genesis)
    enact("propose a member")
    eventually(dan.machine.is_ready, PATIENCE)
    eventually(
        lambda: variables["DAN"] in dan.machine.ask("schema show tickets")["allowed_agents"],
        PATIENCE,
    )
    newcomer = dan.start("run the member")
    with_dan = int(dan.logs(r"round (\d+): .* as agent and")[1])
    assert seated_in(with_dan) == three | {variables["DAN"]}
    dan.do("register the node")
    eventually(lambda: sum(n["power"] > 0 for n in ann.machine.ask("node status")["nodes"]) == 4)

    assert "accepted" in ann.do("list the rounds")
    enact("propose to expel")
    dan.logs("error: .* or was expelled")
    assert newcomer.wait(PATIENCE) == 1
    enact("propose a rollback", ROUND=1)
    rollback = int(cat.logs(r"round (\d+): the admins rolled the bank back to round 1")[1])
    cat.logs(rf"round {rollback + 1}: accepted")
    assert seated_in(rollback + 1) == three

    before, first = (cat.machine.ask(f"query round tickets --round {n}") for n in (rollback - 1, 1))
    assert before["bank_id"] != first["bank_id"]
    assert first["bank_id"] in dan.do("verify the rollback", ROLLBACK=rollback)
    assert steps_run == set(STEPS)
