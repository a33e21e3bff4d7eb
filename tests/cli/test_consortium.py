"""Every command in docs/consortium.md, each company in a network namespace of its own."""

import os
import re
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

from priorchain.simulation import tickets
from tests.live import eventually, manual, need
from tests.node.consensus.cometbft.test_machines import Machine, each, ip

pytestmark = pytest.mark.model
STEPS = manual("consortium.md")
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
def test_three_companies_get_a_verified_classifier_and_admit_and_forget_a_fourth(
    switch, stack, encoder, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # the namespaces reach only each other
    variables, steps_run = {}, set()
    everyone = ann, bob, cat, dan = [
        Company(stack, Machine(stack, switch, at, tmp_path / str(at)), name, variables, steps_run)
        for at, name in enumerate(["ann", "bob", "cat", "dan"])
    ]
    founders, genesis = everyone[:3], ann.machine.home.genesis_file
    task = tickets.deal_labelled(members=4, seed=0)
    (ann.folder / "labels.txt").write_text("\n".join(task.labels))
    for company, records in zip([*everyone, None], [*task.members, task.test], strict=True):
        rows = pd.DataFrame({"text": one.prompt, "label": one.completion} for one in records)
        rows.to_csv(company.folder / "records/a.csv" if company else "test.csv", index=False)

    def enact(step, **given):
        (number,) = re.findall(r"^Proposal (\d+)", ann.do(step, **given), re.MULTILINE)
        bob.do("approve", PROPOSAL=number)

    def seated_in(number):
        turns = cat.machine.ask(f"query round desks --round {number}")["submissions"]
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
    assert "round 1" in bob.do("take the classifier").lower()
    assert "ε" in (bob.folder / "statement.html").read_text()
    measured = bob.machine.ask(f"eval --bank {bob.folder}/desks-model --text {tmp_path}/test.csv")
    assert measured["accuracy"]["bank"] > 0.8

    dan.start_node(genesis)
    enact("propose a member")
    eventually(dan.machine.is_ready, PATIENCE)
    eventually(
        lambda: variables["DAN"] in dan.machine.ask("schema show desks")["allowed_agents"],
        PATIENCE,
    )
    newcomer = dan.start("run the member")
    with_dan = int(dan.logs(r"round (\d+): .* as agent and")[1])
    assert seated_in(with_dan) == three | {variables["DAN"]}
    dan.do("register the node")
    eventually(lambda: sum(n["power"] > 0 for n in ann.machine.ask("node status")["nodes"]) == 4)

    enact("propose to forget")
    dan.logs("error: .* or was expelled")
    assert newcomer.wait(PATIENCE) == 78

    def forgetting():
        rounds = cat.machine.ask("query rounds desks")["rounds"]
        return next((at for at, one in enumerate(rounds, 1) if one["outcome"] == "rolled_back"), 0)

    number = eventually(forgetting, PATIENCE)
    record, before = (cat.machine.ask(f"query round desks --round {n}") for n in (number, with_dan))
    assert record["forgotten"] == [variables["DAN"]]
    assert record["bank_id"] != before["bank_id"]
    assert record["bank_id"] in dan.do("verify the round", ROUND=number)
    assert steps_run == set(STEPS)
