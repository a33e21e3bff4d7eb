"""The light client's rules of time, and CometBFT's rule for signatures."""

import hashlib
from itertools import product

import pytest
from nacl import bindings as sodium

from priorchain import v1 as pb
from priorchain.chain import cometbft, headers, keys, zip215
from priorchain.chain.light import LightClient, Trust, Unverified, read_header
from priorchain.chain.parameters import DAY_MS
from tests.in_process import CHAIN_ID, NODE, make_genesis

GENESIS = make_genesis(unbonding_ms=20_000)


def light_block(height, time_ms):
    block = pb.Block(height=height, time_ms=time_ms)
    headers.sign_block(block, NODE, chain_id=CHAIN_ID, previous=b"", state_hash=b"")
    return pb.LightBlock(embedded=block)


def from_header(**options):
    start = light_block(5, 1_000)
    return LightClient(Trust.header(5, read_header(start).hash, **options), lambda height: start)


def test_a_header_dated_ahead_is_refused_and_not_trusted():
    client = from_header()
    with pytest.raises(Unverified, match="10 s ahead"):
        client.verify(light_block(9, 12_000), now_ms=2_000)
    assert client.verify(light_block(7, 11_999), now_ms=2_000).height == 7


def test_a_header_dated_before_the_trusted_one_is_refused():
    with pytest.raises(Unverified, match="dated before header 5"):
        from_header().verify(light_block(9, 999), now_ms=2_000)


@pytest.mark.parametrize(
    ("genesis", "period"),
    [
        (GENESIS, 20_000),
        (None, 21 * DAY_MS),
        (GENESIS.model_copy(update={"chain_id": "another"}), 21 * DAY_MS),
    ],
)
def test_a_trusted_header_expires_with_the_unbonding_period(genesis, period):
    end = 1_000 + period
    assert from_header(genesis=genesis).verify(light_block(9, end - 1), end - 1).height == 9
    with pytest.raises(Unverified, match=r"trusted header 5 is \d+ s old"):
        from_header(genesis=genesis).verify(light_block(9, end), end)


def test_an_idle_client_starts_from_its_genesis_again_and_still_knows_what_is_stale():
    client = LightClient(Trust.genesis(GENESIS), fetch=None)
    client.verify(light_block(5, DAY_MS), DAY_MS)
    with pytest.raises(Unverified, match="5 is already known"):
        client.verify(light_block(4, 2 * DAY_MS), 2 * DAY_MS)
    assert client.verify(light_block(9, 2 * DAY_MS), 2 * DAY_MS).height == 9


def scalar(number):
    return (number % zip215.ORDER).to_bytes(32, "little")


def encoded(y, sign):
    return (y | sign << 255).to_bytes(32, "little")


PRIME = 2**255 - 19
ORDER_8 = bytes.fromhex("c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a")
Y_8 = int.from_bytes(ORDER_8, "little")
# The 8 points of small order, and their 6 other encodings.
SMALL = [
    encoded(y, s) for y in (0, 1, PRIME - 1, PRIME, PRIME + 1, Y_8, PRIME - Y_8) for s in (0, 1)
]


def test_every_pair_of_small_points_verifies_as_zip_215_requires():
    assert all(zip215.verifies(a, r + bytes(32), b"Zcash") for a, r in product(SMALL, SMALL))
    assert not any(zip215.verifies(a, r + scalar(1), b"Zcash") for a, r in product(SMALL, SMALL))


def test_ordinary_signatures_verify_and_altered_ones_do_not():
    signature = NODE.sign(b"vote")
    s = int.from_bytes(signature[32:], "little")
    assert zip215.verifies(NODE.public, signature, b"vote")
    for key, altered, message in [
        (NODE.public, signature, b"veto"),
        (NODE.public, signature[:32] + (s + zip215.ORDER).to_bytes(32, "little"), b"vote"),
        (NODE.public, encoded(2, 0) + signature[32:], b"vote"),  # not on the curve
        (NODE.public, signature[:63], b"vote"),
        (b"", signature, b"vote"),
    ]:
        assert not zip215.verifies(key, altered, message)


def test_a_vote_that_only_cometbfts_rule_accepts_commits_a_header():
    secret, nonce, times_base = 12345, 678, sodium.crypto_scalarmult_ed25519_base_noclamp
    key = times_base(scalar(secret))
    block = pb.CometLightBlock(voters=[cometbft.voter(key, 1)], precommits=[{"node_key": key}])
    block.header.validators_hash = cometbft.voters_hash({key: 1})
    block.block_id.hash = cometbft.header_hash(block.header)
    message = cometbft.signed_bytes(block, block.precommits[0])
    r = sodium.crypto_core_ed25519_add(times_base(scalar(nonce)), ORDER_8)
    k = int.from_bytes(hashlib.sha512(r + key + message).digest(), "little")
    block.precommits[0].signature = signature = r + scalar(nonce + k * secret)
    assert not keys.verifies(key, signature, message)
    assert read_header(pb.LightBlock(cometbft=block)).signers == {key}
