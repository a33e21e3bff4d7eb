"""People and schemas on a real network, for tests that go through gRPC."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib import request
from urllib.error import HTTPError

import pytest
from prometheus_client.parser import text_string_to_metric_families

from priorchain import v1 as pb
from priorchain.chain import transactions
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import Key
from priorchain.client import Client, Unavailable
from priorchain.node.devnet.ports import free_endpoint
from priorchain.node.server.config import Config
from priorchain.node.server.home import NodeHome
from priorchain.roles import Agent, Journal, Validator
from tests.in_process import GOOD, WORTHWHILE, make_schema, prior, tokens


def funded(client, devnet, amount=1_000):
    key = Key.generate()
    client.transfer(devnet.faucet(), key.address, tokens(amount))
    return key


def enrolled(client, devnet):
    key = funded(client, devnet)
    client.register(key, secrets.token_hex(8))
    client.stake(key, tokens(100))
    return key


def signed(client, key, nonce=None, **action):
    body = transactions.build_body(key, pb.Action(**action), transactions.new_salt())
    nonce = client.nonce(key.address) if nonce is None else nonce
    return transactions.sign(key, client.chain_id, nonce, body)


class FixedJudge:
    def __init__(self, gain=GOOD, appraisal=WORTHWHILE):
        self.gain, self.appraisal = gain, appraisal

    def score(self, bank, priors):
        return None if self.gain is None else [self.gain] * len(priors)

    def appraise(self, bank, aggregate):
        return self.appraisal


class LiveSchema:
    """A fresh schema, in which one key is both agent and validator."""

    def __init__(self, client, devnet, home, basis=b"", **schema):
        self.client, self.devnet, self.home = client, devnet, home
        self.key, self.name = enrolled(client, devnet), secrets.token_hex(8)
        self.schema = make_schema(self.name, **{"rules": {"window_ms": 600_000}} | schema)
        client.create_schema(self.key, self.schema, basis)
        for role in (pb.ROLE_AGENT, pb.ROLE_VALIDATOR):
            client.join(self.key, self.name, role)

    def agent(self, behaviour=lambda bank: prior(), key=None, **options):
        key = key or self.key
        journal = Journal(self.home / key.address / "agent")
        return Agent(self.client, key, self.name, journal, behaviour, **options)

    def validator(self, judge=None, **verdicts):
        journal = Journal(self.home / self.key.address / "validator")
        return Validator(self.client, self.key, self.name, journal, judge or FixedJudge(**verdicts))

    def status(self):
        return self.client.schema_status(self.name)

    def step(self, participant):
        return participant.step(self.status())

    @contextmanager
    def validating(self):
        validator = self.validator()
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(validator.run)
            try:
                yield
            finally:
                validator.stop()
            running.result()

    def play(self, *participants, rounds=1):
        last = self.status().closed_rounds + rounds
        participants = participants or (self.agent(), self.validator())
        ended = []  # so that one's failure does not leave the others waiting

        def run(participant):
            try:
                participant.run(lambda status: status.closed_rounds >= last or bool(ended))
            except BaseException:
                ended.append(participant)
                raise

        with ThreadPoolExecutor(len(participants)) as threads:
            list(threads.map(run, participants))
        return self.client.round(self.name, last)


def connect(devnet, index, **options):
    return Client(devnet.nodes[index].config().listen, **options)


def extra_home(path, devnet, peers):
    home, listen = NodeHome(path), free_endpoint()
    peer_listen = free_endpoint()
    addresses = tuple(devnet.nodes[index].peer() for index in peers)
    home.initialise(
        Config(listen=listen, peer_listen=peer_listen, peers=addresses, block_interval_ms=200)
    )
    shutil.copy(devnet.nodes[0].genesis_file, home.genesis_file)
    return home


def configure(home, **settings):
    Config(**home.config().model_dump() | settings).save(home.config_file, overwrite=True)


def set_parameters(devnet, **changes):
    """Before its first start."""
    fields = Genesis.load(devnet.nodes[0].genesis_file).model_dump(mode="json")
    fields["parameters"] |= changes
    for node in devnet.nodes:
        Genesis.checked(fields, "").save(node.genesis_file, overwrite=True)


def eventually(condition, seconds=90):
    """Its first true result. The limit only keeps a failure from hanging."""
    give_up = time.monotonic() + seconds
    while True:
        with suppress(Unavailable):
            if result := condition():
                return result
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.05)


def kill(lock):
    pid = lock.pid()
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: lock.pid() != pid)


def assert_in_step(*clients):
    """They all reach the highest height among them, with one state hash."""
    height = max(client.status().height for client in clients)
    eventually(lambda: all(client.status().height >= height for client in clients))
    assert len({client.block(height).state_hash for client in clients}) == 1


@contextmanager
def running(home, module="priorchain", *arguments):
    command = [sys.executable, "-m", module, *arguments, "node", "run", "--home", home.path]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1]) as process:
        try:
            yield process
        finally:
            process.terminate()


def text_of(page, heading=None):
    """A page of the manual, or its section from one heading to the next of that level."""
    text = (Path(__file__).parents[1] / "docs" / page).read_text()
    return text.split(f"\n## {heading}\n")[1].split("\n## ")[0] if heading else text


def manual(page):
    """The scripts in a page of the manual, by their titles."""
    return dict(re.findall(r'```sh title="(.*?)"\n(.*?)```', text_of(page), re.DOTALL))


def get(url, context=None):
    """The status and the text."""
    opener = request.build_opener(request.ProxyHandler({}), request.HTTPSHandler(context=context))
    try:
        with opener.open(url, timeout=30) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


def health(home):
    """The status of /health, and the problem."""
    status, text = get(f"http://{home.config().metrics}/health")
    return status, json.loads(text)["problem"]


def metric(devnet, name, node=0, **labels):
    text = get(f"http://{devnet.nodes[node].config().metrics}/metrics")[1]
    samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
    (value,) = (
        sample.value for sample in samples if (sample.name, sample.labels) == (name, labels)
    )
    return value


def need(is_there, what):
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
