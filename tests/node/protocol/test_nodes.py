import random

import pytest

from priorchain import v1 as pb
from priorchain.chain.keys import node_id
from priorchain.chain.transactions import node_consent
from priorchain_ledger import Reason
from priorchain_ledger.money import BURNED, Pool
from priorchain_ledger.records import Payout
from tests.in_process import (
    ALICE,
    BANKER,
    BOB,
    BOTH_VERSIONS,
    CHAIN_ID,
    NODE,
    OTHER_NODE,
    key,
    rejected,
    tokens,
)

pytestmark = BOTH_VERSIONS

NEW = key("new node")


def registration(chain, owner, node=NEW, consent_to=None):
    consent = node.sign(node_consent(CHAIN_ID, (consent_to or owner).address))
    return chain.sign(owner, register_node={"node_key": node.public, "signature": consent})


def against(*nodes):
    return [pb.Evidence(node_id=bytes.fromhex(node_id(node.public)), height=1) for node in nodes]


def changes(chain, *raws, **options):
    return {c.public_key: c.power for c in chain.block(*raws, **options).power_changes}


def test_power_follows_stake_but_the_last_node_keeps_it(chain):
    def unstake(node, amount):
        return changes(chain, chain.sign(node, unstake={"amount": amount}))

    assert unstake(NODE, 1) == {NODE.public: 999}
    assert unstake(NODE, 1) == {}
    assert unstake(OTHER_NODE, tokens(1_000)) == {OTHER_NODE.public: 0}
    assert unstake(NODE, chain.held(NODE, Pool.STAKED)) == {}
    chain.send(ALICE, stake={"amount": tokens(5)})
    assert changes(chain, registration(chain, ALICE)) == {NODE.public: 0, NEW.public: 5}


def test_a_node_needs_a_whole_token_staked_and_its_keys_consent(chain):
    chain.send(ALICE, stake={"amount": tokens(1) - 1})
    with rejected(Reason.STAKE_TOO_LOW):
        chain.run(registration(chain, ALICE))
    chain.send(ALICE, stake={"amount": 1})
    with rejected(Reason.BAD_SIGNATURE):
        chain.run(registration(chain, ALICE, consent_to=BOB))
    with rejected(Reason.BAD_SIGNATURE):
        chain.send(ALICE, register_node={"node_key": b"short"})
    assert changes(chain, registration(chain, ALICE)) == {NEW.public: 1}


@pytest.mark.parametrize("second", [ALICE, BOB])
def test_a_consensus_key_registers_once(chain, second):
    for owner in (ALICE, BOB):
        chain.send(owner, stake={"amount": tokens(5)})
    chain.run(registration(chain, ALICE))
    with rejected(Reason.ALREADY_EXISTS):
        chain.run(registration(chain, second))


def test_a_new_key_replaces_the_old_which_can_still_be_punished(chain):
    assert changes(chain, registration(chain, NODE)) == {NODE.public: 0, NEW.public: 1_000}
    assert changes(chain, evidence=against(NODE)) == {NEW.public: 950}


def test_when_seats_are_full_a_larger_stake_displaces_the_smallest(new_chain):
    chain = new_chain(max_nodes=2)
    chain.send(NODE, unstake={"amount": tokens(900)})
    chain.send(ALICE, stake={"amount": tokens(100)})
    with rejected(Reason.STAKE_TOO_LOW, "more than 100"):
        chain.run(registration(chain, ALICE))
    chain.send(ALICE, stake={"amount": 1})
    assert changes(chain, registration(chain, ALICE)) == {NODE.public: 0, NEW.public: 100}


def test_double_signing_is_slashed_once_even_while_unbonding(chain):
    chain.send(NODE, unstake={"amount": tokens(400)})
    assert changes(chain, evidence=against(NODE, NODE, BANKER)) == {NODE.public: 0}
    assert changes(chain, evidence=against(NODE)) == {}
    assert (chain.held(NODE, Pool.STAKED), chain.held(*BURNED)) == (tokens(570), tokens(50))
    assert [(p.cause, p.amount) for p in chain.scan(Payout)] == [
        (pb.CAUSE_DOUBLE_SIGNING, tokens(50))
    ]
    with rejected(Reason.NOT_AUTHORISED, "barred"):
        chain.run(registration(chain, NODE, NODE))
    chain.wait(20_000)
    assert chain.held(NODE) == tokens(380)


def test_a_node_that_has_departed_is_still_slashed(chain):
    chain.send(NODE, unstake={"amount": tokens(1_000)})
    assert changes(chain, evidence=against(NODE)) == {}
    assert chain.held(NODE, Pool.UNBONDING) == tokens(950)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_no_sequence_gives_an_update_that_would_halt_cometbft(new_chain, seed):
    chain, choose = new_chain(max_nodes=3), random.Random(seed).choice
    owners, nodes = [NODE, OTHER_NODE, ALICE, BOB, BANKER], [key(f"node {n}") for n in range(30)]
    voters, removals = dict(chain.genesis.model_copy(update={"engine": "cometbft"}).voters), 0

    def act(owner):
        def some(pool):
            return choose([1, tokens(1) - 1, tokens(1), *[chain.held(owner, pool)] * 3])

        return choose([
            lambda: chain.sign(owner, stake={"amount": some(Pool.FREE)}),
            lambda: chain.sign(owner, unstake={"amount": some(Pool.STAKED)}),
            lambda: registration(chain, owner, choose(nodes)),
        ])()  # fmt: skip

    for _ in range(200):
        raws = [act(owner) for owner in owners if choose([True, False])]
        evidence = against(choose([NODE, *nodes])) if choose(range(10)) == 0 else []
        updates = chain.block(*raws, after_ms=5_000, evidence=evidence).power_changes
        assert len({update.public_key for update in updates}) == len(updates)
        for update in updates:
            assert len(update.public_key) == 32
            assert update.power > 0 or update.public_key in voters
            voters[update.public_key] = update.power
            removals += update.power == 0
        voters = {node: power for node, power in voters.items() if power}
        assert 0 < sum(voters.values()) < 2**60
        assert len(voters) <= 3
    assert removals > 10
