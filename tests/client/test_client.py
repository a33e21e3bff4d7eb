import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from priorchain import Client, Rejected
from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.client import Unavailable
from priorchain.node.devnet.ports import free_endpoint
from priorchain.priors import MAX_PRIOR_BYTES
from priorchain.priors.schema import split_basis
from priorchain_ledger import Reason
from priorchain_ledger.hashing import sha256
from tests.in_process import ALICE, bank_of, prior, random_prior, rejected, tokens
from tests.live import LiveSchema, funded, signed


def test_fifty_concurrent_transactions_from_one_key_each_land_once(client, devnet):
    key, recipient = funded(client, devnet), Key.generate().address

    def send(amount):
        try:
            return client.transfer(key, recipient, tokens(amount)).transaction_id
        except Rejected as refusal:
            return refusal.reason

    with ThreadPoolExecutor(50) as threads:
        results = list(threads.map(send, [1] * 20 + [5_000] + [1] * 29))
    assert results.pop(20) == Reason.BALANCE_TOO_LOW
    assert len(set(results)) == 49
    assert client.account(recipient).balance == tokens(49)


def test_a_retry_is_marked_and_returns_the_same_receipt(client, devnet):
    key = funded(client, devnet)
    raw = signed(client, key, stake={"amount": 7})
    first = client.send_raw(raw)
    receipt = client.await_receipt(first.transaction_id)
    again = client.send_raw(raw)
    assert (first.duplicate, again.duplicate) == (False, True)
    assert client.await_receipt(again.transaction_id) == receipt
    assert client.account(key.address).staked == 7


def test_a_node_that_lies_about_the_nonce_cannot_make_a_client_pay_twice(client, devnet):
    key, send_raw, lies = funded(client, devnet), client.send_raw, [Reason.NONCE_USED] * 2

    def accept_and_lie(raw):
        response = send_raw(raw)
        if lies:
            raise Rejected(lies.pop(), "sign it again")
        return response

    client.send_raw = accept_and_lie
    client.stake(key, tokens(1))
    assert (lies, client.account(key.address).staked) == ([], tokens(1))


def test_queries_return_what_a_round_produced(client, live):
    record = live.play()
    aggregate, merged = client.aggregate(live.name)
    assert (aggregate, merged) == (record.aggregate, prior()) == client.aggregate(live.name, 1)
    assert client.prior(record.submissions[0].prior_id) == prior()
    assert (client.bank(live.name), client.bank(live.name, 0)) == (
        bank_of(prior()),
        bank_of(prior(), 0),
    )
    assert client.schema(live.name) == live.schema
    assert client.sybil_bound(live.name, stake=tokens(350)).seats == 3
    assert client.identity(client.account(live.key.address).name).public_key == live.key.public


def test_the_latest_aggregate_is_the_last_that_joined_the_bank(client, live):
    live.play()
    live.play(live.agent(), live.validator(appraisal=[0] * 7))
    assert client.aggregate(live.name)[0].round == 1
    assert not client.aggregate(live.name, 2)[0].accepted


def test_the_largest_prior_and_a_bank_over_four_mebibytes_cross_nodes(client, devnet, tmp_path):
    shape = (248, 8_440)
    largest = random_prior(np.random.default_rng(0), shape, 1.0)
    assert len(largest.data) == MAX_PRIOR_BYTES
    live = LiveSchema(client, devnet, tmp_path, shape=shape)
    live.play(live.agent(lambda bank: largest), live.validator())
    assert client.prior(largest.id) == largest
    assert client.bank(live.name) == bank_of(largest)
    assert len(client.bank(live.name).encode()) > 15 * 2**20


def test_a_wide_basis_travels_in_parts_and_a_bad_schema_pays_for_none(client, live):
    basis = os.urandom(1_200_000)
    parts = tuple(map(sha256, split_basis(basis)))
    schema = replace(live.schema, name=f"{live.name}-wide", basis_parts=parts)
    before = client.account(live.key.address)
    with rejected(Reason.BAD_SCHEMA):
        client.create_schema(live.key, replace(schema, elements=0), basis)
    assert client.account(live.key.address) == before
    client.create_schema(live.key, schema, basis)
    assert (len(parts), client.basis(client.schema(schema.name))) == (3, basis)


def test_a_refusal_that_burns_a_bond_is_raised_too(client, live):
    opening = pb.Open(
        schema=live.name, round=1, phase=pb.PHASE_SUBMIT, salt=bytes(16), content=b"x"
    )
    client.seal(live.key, opening)
    with rejected(Reason.MALFORMED_PRIOR, "the bond of 25 is burned"):
        client.open(live.key, opening)


def test_an_amount_must_say_that_it_is_one(client):
    with rejected(Reason.BAD_AMOUNT, "pass an Amount"):
        client.stake(ALICE, 100)


def test_an_absent_node_is_unavailable():
    with (
        Client(free_endpoint(), patience=0) as nobody,
        pytest.raises(Unavailable, match="cannot reach"),
    ):
        nobody.stake(ALICE, tokens(1))
