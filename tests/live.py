"""People and schemas on a real network, for tests that go through gRPC."""

import secrets
from concurrent.futures import ThreadPoolExecutor

from priorchain import v1 as pb
from priorchain.chain import transactions
from priorchain.chain.keys import Key
from priorchain.roles import Agent, Journal, Validator
from tests.world import GOOD, WORTHWHILE, make_schema, prior, tokens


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


class Stage:
    """A fresh schema, in which one key is both agent and validator."""

    def __init__(self, client, devnet, home, **schema):
        self.client, self.home = client, home
        self.key, self.name = enrolled(client, devnet), secrets.token_hex(8)
        self.schema = make_schema(self.name, **{"rules": {"window_ms": 600_000}} | schema)
        client.create_schema(self.key, self.schema, b"")
        for role in (pb.ROLE_AGENT, pb.ROLE_VALIDATOR):
            client.join(self.key, self.name, role)

    def agent(self, behaviour=lambda bank: prior(), key=None, **options):
        key = key or self.key
        journal = Journal(self.home / key.address / "agent")
        return Agent(self.client, key, self.name, journal, behaviour, **options)

    def validator(self, **judge):
        journal = Journal(self.home / self.key.address / "validator")
        return Validator(self.client, self.key, self.name, journal, FixedJudge(**judge))

    def status(self):
        return self.client.schema_status(self.name)

    def step(self, participant):
        return participant.step(self.status())

    def play(self, *participants, rounds=1):
        last = self.status().closed_rounds + rounds
        participants = participants or (self.agent(), self.validator())
        with ThreadPoolExecutor(len(participants)) as threads:
            list(threads.map(lambda p: p.run(lambda s: s.closed_rounds >= last), participants))
        return self.client.round(self.name, last)
