"""Odd transactions. A block may hold any bytes, so each protocol's verdict on them is for ever."""

import json
from contextlib import closing

from priorchain import v1 as pb
from priorchain.chain import transactions, wire
from priorchain.chain.signals import NEWEST_VERSION
from priorchain_ledger import Rejected
from tests.in_process import ALICE, BOB, CHAIN_ID, Chain


def odd_transactions():
    def body(expires=0, **action):
        action = pb.Action(**action or {"stake": {"amount": 1}})
        return transactions.build_body(ALICE, action, b"salt", expires=expires)

    def signed(data, key=ALICE, chain_id=CHAIN_ID, nonce=0):
        return transactions.sign(key, chain_id, nonce, data)

    plain, unknown_field = signed(body()), bytes.fromhex("f807 01")
    return {
        "an ordinary one": plain,
        "no bytes": b"",
        "junk": b"junk",
        "cut short": plain[:-1],
        "an unknown field in the envelope": plain + unknown_field,
        "an unknown field in the body": signed(body() + unknown_field),
        "a field twice": signed(body() + wire.encode(pb.Body(salt=b"again"))),
        "a padded length": signed(b"\x0a" + bytes([body()[1] | 0x80, 0]) + body()[2:]),
        "invalid UTF-8": signed(bytes.fromhex("0a01ff") + body()),
        "another key's signature": signed(body(), key=BOB),
        "another chain": signed(body(), chain_id="other"),
        "a nonce that is ahead": signed(body(), nonce=5),
        "no action": signed(transactions.build_body(ALICE, pb.Action(), b"salt")),
        "an expiry": signed(body(expires=60_000)),
        "an expiry over an hour ahead": signed(body(expires=10**8)),
        "an action of protocol 2": signed(body(unjail={})),
        "a change of protocol 3": signed(body(propose={"change": {"close": {}}})),
        "an amount over the supply": signed(body(stake={"amount": 2**64 - 1})),
        "a bad address": signed(body(transfer={"recipient": "pc1", "amount": 1})),
        "a name in capitals": signed(body(register={"name": "ALICE"})),
        "a schema that does not decode": signed(body(create_schema={"definition": b"\xff"})),
    }


def verdict(raw, version, path):
    """What a chain's first block makes of it, and the state hash after that."""
    with closing(Chain(path, version=version, fee="0.001")) as chain:
        result = chain.block(raw)
    (outcome,) = result.outcomes
    what = "refused" if isinstance(outcome, Rejected) else "executed"
    return f"{what} {outcome.reason or 'OK'} {result.head.state_hash.hex()}"


def record(target, scratch):
    versions = range(1, NEWEST_VERSION + 1)
    cases = {
        name: {
            "bytes": raw.hex(),
            "verdicts": [verdict(raw, v, scratch / f"{name} {v}.db") for v in versions],
        }
        for name, raw in odd_transactions().items()
    }
    (target / "refusals.json").write_text(json.dumps(cases, indent=1) + "\n")
