import pytest

from priorchain import v1 as pb
from priorchain.chain import transactions, wire
from priorchain_ledger import Reason
from priorchain_ledger.hashing import writes_digest
from priorchain_ledger.money import BURNED
from tests.in_process import ALICE, BOB, BOTH_VERSIONS, CHAIN_ID, rejected, tokens

pytestmark = BOTH_VERSIONS

PAY_BOB = {"transfer": {"recipient": BOB.address, "amount": tokens(10)}}


@pytest.fixture
def chain(new_chain):
    return new_chain(fee="0.001", fee_per_byte="0.000001")


def altered(raw, **fields):
    envelope = pb.Transaction.FromString(raw)
    envelope.MergeFrom(pb.Transaction(**fields))
    return wire.encode(envelope)


def signed_body(signer, /, suffix=b"", **fields):
    body = pb.Body(
        **{"account": ALICE.address, "signer": signer.public, "action": PAY_BOB} | fields
    )
    return transactions.sign(signer, CHAIN_ID, 0, wire.encode(body) + suffix)


def test_a_transfer_burns_a_fee_that_grows_with_its_size(chain):
    raw = chain.sign(ALICE, **PAY_BOB)
    (receipt,) = chain.block(raw).outcomes
    assert receipt.fee == chain.held(*BURNED) == 1_000 + len(raw)
    assert chain.held(ALICE) == tokens(990) - receipt.fee
    assert chain.held(BOB) == tokens(1_010)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda c: altered(c.sign(ALICE, **PAY_BOB), signature=bytes(64)), Reason.BAD_SIGNATURE),
        (lambda c: altered(c.sign(ALICE, **PAY_BOB), nonce=1), Reason.BAD_SIGNATURE),
        (lambda c: signed_body(BOB, signer=ALICE.public), Reason.BAD_SIGNATURE),
        (lambda c: signed_body(BOB), Reason.NOT_AUTHORISED),
        (lambda c: c.sign(ALICE, chain_id="other", **PAY_BOB), Reason.WRONG_CHAIN),
        (
            lambda c: altered(c.sign(ALICE, chain_id="other", **PAY_BOB), chain_id=CHAIN_ID),
            Reason.BAD_SIGNATURE,
        ),
        (lambda c: c.sign(ALICE, nonce=1, **PAY_BOB), Reason.NONCE_AHEAD),
        (lambda c: c.sign(ALICE, store_basis_part={"data": bytes(517 * 1024)}), Reason.TOO_LARGE),
        (lambda c: b"\xff\xff\xff", Reason.UNDECODABLE),
        (lambda c: b"", Reason.UNDECODABLE),
        (lambda c: c.sign(ALICE, **PAY_BOB) * 2, Reason.UNDECODABLE),  # padded, to raise the fee
        (lambda c: signed_body(ALICE, suffix=b"\x78\x01"), Reason.UNDECODABLE),  # unknown field
    ],
)
def test_an_invalid_transaction_writes_nothing_even_in_a_block(chain, make, reason):
    raw = make(chain)
    with rejected(reason):
        chain.check(raw)
    with rejected(reason):
        chain.run(raw)
    assert chain.machine.head.writes_digest == writes_digest({})


def test_the_same_transfer_twice_in_one_block_is_applied_once(chain):
    raw = chain.sign(ALICE, **PAY_BOB)
    first, second = chain.block(raw, raw).outcomes
    assert first == second
    assert chain.held(BOB) == tokens(1_010)


def test_a_replay_after_a_restart_gets_the_first_receipt(chain):
    raw = chain.sign(ALICE, **PAY_BOB)
    receipts = chain.block(raw).outcomes
    chain.restart()
    assert chain.check(raw) is False
    assert chain.block(raw).outcomes == receipts
    assert chain.held(BOB) == tokens(1_010)


def test_a_body_signed_again_under_the_next_nonce_is_applied_once(chain):
    body = transactions.build_body(ALICE, pb.Action(**PAY_BOB), b"salt")
    chain.run(*(transactions.sign(ALICE, CHAIN_ID, nonce, body) for nonce in (0, 1)))
    assert chain.held(BOB) == tokens(1_010)


def test_a_used_nonce_is_refused(chain):
    chain.send(ALICE, **PAY_BOB)
    with rejected(Reason.NONCE_USED, "is 1, not 0"):
        chain.send(ALICE, nonce=0, **PAY_BOB)


def test_a_refused_action_costs_nothing_at_the_door_and_only_its_fee_in_a_block(chain):
    raw = chain.sign(ALICE, transfer={"recipient": BOB.address, "amount": tokens(1_000)})
    with rejected(Reason.BALANCE_TOO_LOW):
        chain.check(raw)
    assert chain.machine.next_nonce(ALICE.address) == 0
    (receipt,) = chain.block(raw).outcomes
    assert receipt.reason == Reason.BALANCE_TOO_LOW
    assert (chain.held(ALICE), chain.held(BOB)) == (tokens(1_000) - receipt.fee, tokens(1_000))


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        ({"transfer": {"recipient": BOB.address, "amount": 0}}, Reason.BAD_AMOUNT),
        ({"transfer": {"recipient": BOB.address, "amount": 2**64 - 1}}, Reason.BALANCE_TOO_LOW),
        ({"transfer": {"recipient": BOB.address[:-1], "amount": 1}}, Reason.BAD_ADDRESS),
        ({"fund": {"schema": "nothing", "amount": 1}}, Reason.NOT_FOUND),
        ({"register": {"name": "Alice"}}, Reason.BAD_NAME),
        ({}, Reason.UNDECODABLE),
    ],
)
def test_a_bad_action_is_refused_with_its_reason(chain, action, reason):
    with rejected(reason):
        chain.send(ALICE, **action)


def test_a_transfer_to_oneself_makes_no_money(chain):
    chain.send(ALICE, transfer={"recipient": ALICE.address, "amount": tokens(5)})
    assert chain.held(ALICE) == tokens(1_000) - chain.held(*BURNED)


def test_a_name_and_a_key_each_register_once(chain):
    chain.send(ALICE, register={"name": "alice"})
    with rejected(Reason.ALREADY_EXISTS, "belongs to"):
        chain.send(BOB, register={"name": "alice"})
    with rejected(Reason.ALREADY_EXISTS, "already registered as alice"):
        chain.send(ALICE, register={"name": "alicia"})
