"""The light client's rules of time and of power, and CometBFT's rule for signatures."""

import hashlib
from itertools import product
from unittest.mock import patch

import pytest
from nacl import bindings as sodium

from priorchain import v1 as pb
from priorchain.chain import cometbft, headers, keys
from priorchain.chain.light import LightClient, Trust, Unverified, read_header
from priorchain.chain.parameters import DAY_MS
from tests.in_process import CHAIN_ID, NODE, key, make_genesis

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


def test_a_genesis_expires_unless_the_client_takes_that_risk():
    with pytest.raises(Unverified, match=r"the genesis is 86400 s old.* --trust"):
        LightClient(Trust.genesis(GENESIS), fetch=None).verify(light_block(5, DAY_MS), DAY_MS)
    client = LightClient(Trust.genesis(GENESIS, expires=False), fetch=None)
    client.verify(light_block(5, DAY_MS), DAY_MS)
    with pytest.raises(Unverified, match="5 is already known"):
        client.verify(light_block(4, 2 * DAY_MS), 2 * DAY_MS)
    assert client.verify(light_block(9, 2 * DAY_MS), 2 * DAY_MS).height == 9


A, B, C, STRANGER = map(key, "abcd")


def voted(height, powers, signers, next_powers=None):
    """A CometBFT header of these voters, which only `signers` have signed."""

    def hash_of(voters):
        return cometbft.voters_hash({one.public: power for one, power in voters.items()})

    block = pb.CometLightBlock(voters=[cometbft.voter(one.public, powers[one]) for one in powers])
    block.header.height, block.header.validators_hash = height, hash_of(powers)
    block.header.next_validators_hash = hash_of(next_powers or powers)
    block.block_id.hash = cometbft.header_hash(block.header)
    for signer in signers:
        vote = block.precommits.add(node_key=signer.public)
        vote.signature = signer.sign(cometbft.signed_bytes(block, vote))
    return pb.LightBlock(cometbft=block)


def trusting(start, *others):
    chain = {block.cometbft.header.height: block for block in (start, *others)}
    return LightClient(Trust.header(min(chain), read_header(start).hash), chain.__getitem__)


def test_a_header_needs_more_than_two_thirds_of_its_own_power():
    assert read_header(voted(5, {A: 201, B: 100}, [A])).signers == {A.public}
    with pytest.raises(Unverified, match="not signed by over two thirds"):
        read_header(voted(5, {A: 200, B: 100}, [A]))


@pytest.mark.parametrize("signers", [[A, A], [A, STRANGER]], ids=["twice", "a stranger's"])
def test_only_a_voters_first_vote_adds_power(signers):
    with pytest.raises(Unverified, match="not signed by over two thirds"):
        read_header(voted(5, {A: 200, B: 100}, signers))


def test_a_vote_with_a_bad_signature_adds_no_power():
    block = voted(5, {A: 200, B: 100}, [A, B])
    block.cometbft.precommits[1].signature = block.cometbft.precommits[0].signature
    with pytest.raises(Unverified, match="not signed by over two thirds"):
        read_header(block)


def test_a_jump_needs_more_than_a_third_of_the_trusted_power():
    # Its own voters give A far more power, which must count for nothing.
    later = {A: 10**6, STRANGER: 1}
    middle, target = voted(6, later, [A]), voted(7, later, [A])
    assert trusting(voted(5, {A: 101, B: 200}, [A, B])).verify(target, 0).height == 7
    client = trusting(voted(5, {A: 100, B: 200}, [A, B]), middle)
    with pytest.raises(Unverified, match="header 6 is not signed by nodes that are trusted"):
        client.verify(target, 0)
    assert client.trusted.height == 5


def test_the_next_header_needs_exactly_the_voters_that_were_announced():
    old, new = {A: 1, B: 1}, {C: 1}
    start = voted(5, old, [A, B], next_powers=new)
    with pytest.raises(Unverified, match="not signed by nodes that are trusted"):
        trusting(start).verify(voted(6, old, [A, B]), 0)
    # None of the trusted voters is left, so it can only get there one header at a time.
    assert trusting(start, voted(6, new, [C])).verify(voted(7, new, [C]), 0).height == 7


ORDER = 2**252 + 27742317777372353535851937790883648493


def verifies(public, signature, message):
    vote = pb.CometLightBlock.Precommit(node_key=public, signature=signature)
    with patch.object(cometbft, "signed_bytes", return_value=message):
        return cometbft.is_signed(pb.CometLightBlock(), vote)


def scalar(number):
    return (number % ORDER).to_bytes(32, "little")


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
    assert all(verifies(a, r + bytes(32), b"Zcash") for a, r in product(SMALL, SMALL))
    assert not any(verifies(a, r + scalar(1), b"Zcash") for a, r in product(SMALL, SMALL))


def test_ordinary_signatures_verify_and_altered_ones_do_not():
    signature = NODE.sign(b"vote")
    s = int.from_bytes(signature[32:], "little")
    assert verifies(NODE.public, signature, b"vote")
    for public, altered, message in [
        (NODE.public, signature, b"veto"),
        (NODE.public, signature[:32] + (s + ORDER).to_bytes(32, "little"), b"vote"),
        (NODE.public, encoded(2, 0) + signature[32:], b"vote"),  # not on the curve
        (NODE.public, signature[:63], b"vote"),
        (b"", signature, b"vote"),
    ]:
        assert not verifies(public, altered, message)


def test_a_vote_that_only_cometbfts_rule_accepts_commits_a_header():
    secret, nonce, times_base = 12345, 678, sodium.crypto_scalarmult_ed25519_base_noclamp
    public = times_base(scalar(secret))
    block = pb.CometLightBlock(
        voters=[cometbft.voter(public, 1)], precommits=[{"node_key": public}]
    )
    block.header.validators_hash = cometbft.voters_hash({public: 1})
    block.block_id.hash = cometbft.header_hash(block.header)
    message = cometbft.signed_bytes(block, block.precommits[0])
    r = sodium.crypto_core_ed25519_add(times_base(scalar(nonce)), ORDER_8)
    k = int.from_bytes(hashlib.sha512(r + public + message).digest(), "little")
    block.precommits[0].signature = signature = r + scalar(nonce + k * secret)
    assert not keys.verifies(public, signature, message)
    assert read_header(pb.LightBlock(cometbft=block)).signers == {public}
