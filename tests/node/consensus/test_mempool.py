import pytest

from priorchain import v1 as pb
from priorchain.chain import transactions
from priorchain.node.consensus import mempool
from priorchain.node.consensus.mempool import Lane, Mempool
from priorchain_ledger import Reason, Rejected
from tests.in_process import ALICE, CHAIN_ID, SeatedSchema, make_schema, prior, rejected, tokens


def stakes(chain, amounts, first_nonce=0):
    raws = [
        chain.sign(ALICE, nonce=n, stake={"amount": a}) for n, a in enumerate(amounts, first_nonce)
    ]
    return [transactions.verify(raw, CHAIN_ID) for raw in raws]


def test_ten_queued_five_committed_and_an_eleventh_is_accepted(new_chain):
    chain = new_chain(max_block_transactions=5)
    pool, queued = Mempool(chain.machine), stakes(chain, [1] * 11)
    assert all(map(pool.add, queued[:10]))
    chain.run(*pool.proposal())
    pool.recheck()
    assert [pool.add(queued[index]) for index in (0, 9, 10)] == [False, False, True]
    assert len(pool) == 6


def test_a_block_takes_only_what_fits(new_chain):
    chain = new_chain(max_block_bytes=600_000)
    pool = Mempool(chain.machine)
    for nonce in range(3):
        raw = chain.sign(ALICE, nonce=nonce, store_basis_part={"data": bytes(250_000)})
        pool.add(transactions.verify(raw, CHAIN_ID))
    assert (len(pool.proposal()), len(pool)) == (2, 3)


def test_what_a_block_has_made_invalid_is_dropped(chain):
    pool, (doomed,) = Mempool(chain.machine), stakes(chain, [tokens(1)])
    pool.add(doomed)
    chain.send(ALICE, stake={"amount": 5})
    pool.recheck()
    assert (len(pool), chain.machine.knows(doomed.id)) == (0, False)


def test_a_full_pool_refuses_new_transactions_but_not_retries(chain, monkeypatch):
    monkeypatch.setattr(mempool, "ORDINARY", Lane("ordinary", 1, 10**6))
    pool, (first, second) = Mempool(chain.machine), stakes(chain, [1, 1])
    pool.add(first)
    with rejected(Reason.MEMPOOL_FULL):
        pool.add(second)
    assert pool.add(first) is False


class Flooded:
    """A node whose queue is filled to the brim before each block. Blocks are 5 s apart."""

    def __init__(self, chain):
        self.chain, self.pool = chain, Mempool(chain.machine)

    def send(self, who, **action):
        raw = self.chain.sign(who, nonce=self.chain.machine.next_nonce(who.address), **action)
        self.pool.add(transactions.verify(raw, CHAIN_ID))
        return raw

    def seal(self, who, opening):
        digest = transactions.seal_digest(CHAIN_ID, who.address, opening)
        turn = {"schema": opening.schema, "round": opening.round, "phase": opening.phase}
        return self.send(who, seal=turn | {"digest": digest})

    def flood(self):
        with rejected(Reason.MEMPOOL_FULL):
            while True:
                self.send(ALICE, stake={"amount": 1})

    def block(self):
        self.chain.block(*self.pool.proposal(), after_ms=5_000)
        self.pool.recheck()


@pytest.fixture
def flooded(new_chain, monkeypatch):
    monkeypatch.setattr(mempool, "ORDINARY", Lane("ordinary", 80, 10**6))
    return Flooded(new_chain(max_block_transactions=8))


def play_under_flood(node):
    """Each window lasts two blocks, and the flood is ten blocks long."""
    driver = SeatedSchema(node.chain)
    for phase, people, content in [
        (pb.PHASE_SUBMIT, driver.agents, prior()),
        (pb.PHASE_VALIDATE, driver.validators, [9_000] * 3),
        (pb.PHASE_APPRAISE, driver.validators, [9_000] * 7),
    ]:
        opening = driver.opening(content, phase)
        for send in (node.seal, lambda who, opening: node.send(who, open=opening)):
            node.flood()
            for who in people:
                send(who, opening)
            node.block()
    return driver.round()


def test_a_flood_delays_no_turn_by_a_single_block(flooded):
    record = play_under_flood(flooded)
    turns = [*record.submissions, *record.validations, *record.appraisals]
    assert (record.outcome, [t.act for t in turns]) == (pb.OUTCOME_ACCEPTED, [pb.ACT_OPENED] * 9)


def test_the_same_flood_would_shut_turns_out_without_their_lane(flooded, monkeypatch):
    monkeypatch.setattr(mempool, "is_turn", lambda action: False)
    with pytest.raises(Rejected, match="queue is full"):
        play_under_flood(flooded)


def test_a_turn_takes_its_keys_earlier_transactions_ahead_with_it(flooded):
    driver = SeatedSchema(flooded.chain)
    for _ in range(20):
        flooded.send(ALICE, stake={"amount": 1})
    ours = [flooded.send(driver.agents[0], stake={"amount": 1})]
    ours.append(flooded.seal(driver.agents[0], driver.opening(prior())))
    assert flooded.pool.proposal() == [*list(flooded.pool)[:6], *ours]


def spare_turns(node, name, count, stake):
    """Someone with as many schemas of their own, and a way to open a round in each."""
    who = node.chain.enrol(name, tokens(stake), tokens(25 * count + 1))
    for number in range(count):
        node.chain.create(who, make_schema(f"{name}{number}"))
        for role in (pb.ROLE_AGENT, pb.ROLE_VALIDATOR):
            node.chain.send(who, join={"schema": f"{name}{number}", "role": role})
    openings = [pb.Open(schema=f"{name}{n}", round=1, phase=pb.PHASE_SUBMIT) for n in range(count)]
    return lambda: [node.seal(who, opening) for opening in openings]


def test_turns_in_ones_own_schemas_get_few_places_and_starve_nobody(flooded):
    spam = spare_turns(flooded, "spammer", 20, stake=100)
    ordinary = flooded.send(ALICE, stake={"amount": 1})
    spam()
    assert flooded.pool.counts[mempool.URGENT] == mempool.MAX_URGENT_PER_ACCOUNT
    assert ordinary in flooded.pool.proposal()


def test_in_a_full_urgent_lane_a_larger_stake_displaces_the_smallest(flooded, monkeypatch):
    monkeypatch.setattr(mempool, "URGENT", Lane("urgent", 3, 10**6))
    stakes = {"middling": (1, 150), "poor": (2, 100), "equal": (1, 100), "rich": (1, 200)}
    middling, poor, equal, rich = (spare_turns(flooded, n, *rest) for n, rest in stakes.items())
    first, second, _ = [*middling(), *poor()]
    with rejected(Reason.MEMPOOL_FULL):
        equal()
    assert [first, second, *rich()] == list(flooded.pool)
