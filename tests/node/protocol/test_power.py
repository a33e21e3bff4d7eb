"""Absent nodes and newcomers, with votes and a delay as CometBFT has them."""

import random
from itertools import pairwise

import pytest

from priorchain import v1 as pb
from priorchain.chain.keys import node_id
from priorchain.chain.transactions import node_consent
from priorchain_ledger import Reason
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Absence, Jail
from tests.in_process import CHAIN_ID, NODE, OTHER_NODE, key, rejected, tokens

JAIL_MS = 10_000


class Network:
    """Each block needs over two thirds of a set that was announced two blocks before."""

    def __init__(self, chain):
        self.chain, self.running = chain, {NODE.public, OTHER_NODE.public}
        self.sets, self._signers = [chain.genesis.voters] * 2, []

    @property
    def power(self):
        return self.sets[-1]

    def block(self, *raws, after_ms=500, **options):
        voters = self.sets[-2]
        present = [public for public in voters if public in self.running]
        assert 3 * sum(map(voters.get, present)) > 2 * sum(voters.values()), "the chain halts"
        result = self.chain.block(*raws, after_ms=after_ms, signers=self._signers, **options)
        self._signers = [bytes.fromhex(node_id(public)) for public in present]
        assert all(c.power or c.public_key in self.power for c in result.power_changes)
        changed = self.power | {c.public_key: c.power for c in result.power_changes}
        self.sets.append({public: power for public, power in changed.items() if power})
        return result

    def settle(self, blocks):
        for _ in range(blocks):
            self.block()

    def register(self, owner, node, *, runs):
        consent = node.sign(node_consent(CHAIN_ID, owner.address))
        self.running |= {node.public} if runs else set()
        return self.chain.sign(owner, register_node={"node_key": node.public, "signature": consent})

    def add(self, name, stake, *, runs):
        owner = self.chain.enrol(name, tokens(stake))
        assert not self.block(self.register(owner, owner, runs=runs)).outcomes[0].reason
        return owner


@pytest.fixture
def version():
    return 2


@pytest.fixture
def network(new_chain):
    return Network(new_chain(engine="cometbft"))


def test_under_the_first_version_a_newcomer_who_never_runs_halts_the_chain(new_chain):
    network = Network(new_chain(engine="cometbft", version=1))
    network.add("ghost", 1_000, runs=False)
    with pytest.raises(AssertionError, match="halts"):
        network.settle(2)


def test_a_newcomer_who_never_runs_has_a_power_of_one_until_it_is_jailed(network):
    ghost = network.add("ghost", 1_000_000, runs=False)
    network.settle(JAIL_MS // 500 - 1)
    assert network.power[ghost.public] == 1
    network.block()
    assert network.power == network.chain.genesis.voters
    assert [jail.owner for jail in network.chain.scan(Jail)] == [ghost.address]
    assert network.chain.held(ghost, Pool.STAKED) == tokens(1_000_000)
    assert network.chain.scan(Absence) == []


def test_a_newcomer_that_signs_grows_by_a_thirty_second_of_the_total_a_block(network):
    newcomer = network.add("new", 1_000, runs=True)
    network.settle(20)
    totals = [sum(voters.values()) for voters in network.sets]
    assert all(b - a <= a // 32 for a, b in pairwise(totals))
    assert [voters.get(newcomer.public) for voters in network.sets[1:6]] == [None, 1, 1, 1, 63]
    assert network.power[newcomer.public] == 1_000


def test_an_absent_node_is_jailed_without_a_slash_and_returns(network):
    chain, node = network.chain, network.add("third", 500, runs=True)
    network.settle(12)
    with rejected(Reason.NOT_FOUND, "no node in jail"):
        chain.send(node, unjail={})
    network.running.remove(node.public)
    network.settle(JAIL_MS // 500 + 2)
    assert node.public not in network.power
    assert chain.held("", Pool.BURNED) == 0
    network.running.add(node.public)
    network.block(chain.sign(node, unjail={}))
    network.settle(12)
    assert (network.power[node.public], chain.scan(Jail)) == (500, [])


def test_one_vote_now_and_then_keeps_a_node_out_of_jail(network):
    node = network.add("late", 100, runs=True)
    for _ in range(3):
        network.running.add(node.public)
        network.settle(5)
        network.running.remove(node.public)
        network.settle(JAIL_MS // 500 - 1)
    assert network.power[node.public] == 100


def test_a_jailed_node_that_double_signed_cannot_return(network):
    ghost = network.add("ghost", 100, runs=False)
    network.settle(JAIL_MS // 500)
    network.block(evidence=[pb.Evidence(node_id=bytes.fromhex(node_id(ghost.public)))])
    with rejected(Reason.NOT_AUTHORISED, "barred"):
        network.chain.send(ghost, unjail={})


def test_ghosts_that_displace_every_running_node_do_not_halt_the_chain(new_chain):
    network = Network(new_chain(engine="cometbft", max_nodes=2))
    for name in ("first", "second"):
        network.add(name, 5_000, runs=False)
    network.settle(50)
    network.block(network.register(NODE, NODE, runs=True))
    network.settle(5)
    assert network.power[NODE.public] > 0


def test_the_only_node_can_change_its_key(network):
    network.block(network.chain.sign(OTHER_NODE, unstake={"amount": tokens(1_000)}))
    network.block(network.register(NODE, key("new key"), runs=True))
    network.settle(40)
    assert list(network.power) == [key("new key").public]


def test_a_block_in_which_all_sign_writes_nothing_about_them(network):
    network.settle(2)
    assert not network.block().writes[Absence]


def test_on_the_embedded_engine_power_follows_stake_and_nobody_is_jailed(chain):
    ghost = chain.enrol("ghost", tokens(5_000))
    raw = Network(chain).register(ghost, ghost, runs=False)
    assert [change.power for change in chain.block(raw).power_changes] == [5_000]
    for _ in range(4):
        assert not chain.block(after_ms=5_000, signers=[bytes(20)]).power_changes


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_no_traffic_halts_a_chain_whose_nodes_either_always_run_or_never_do(new_chain, seed):
    network, chance = Network(new_chain(engine="cometbft", max_nodes=4)), random.Random(seed)
    chain = network.chain
    owners = [NODE, OTHER_NODE, *(chain.enrol(f"o{n}", tokens(10**n)) for n in range(6))]

    def act(owner):
        def some(pool):
            return chance.choice([tokens(1), chain.held(owner, pool)])

        node = key(f"node {chance.random()}")
        return chance.choice([
            lambda: chain.sign(owner, stake={"amount": some(Pool.FREE)}),
            lambda: chain.sign(owner, unstake={"amount": some(Pool.STAKED)}),
            lambda: chain.sign(owner, unjail={}),
            lambda: network.register(owner, node, runs=chance.random() < 0.5),
        ])()  # fmt: skip

    for _ in range(300):
        network.block(*(act(o) for o in owners if chance.random() < 0.15), after_ms=2_000)
    assert len({public for voters in network.sets for public in voters}) > 15
