"""Forgetting members, and closing a schema."""

import pytest

from priorchain import v1 as pb
from priorchain.node.protocol import pools
from priorchain.node.protocol.audit import audit
from priorchain.node.protocol.revotes import check_revotes, history_in
from priorchain.priors import Bank
from priorchain_ledger import Reason
from priorchain_ledger.hashing import sha256
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Payout, Seat
from tests.in_process import ALICE, BANKER, BOB, GOOD, USELESS, bank_of, prior, rejected, tokens
from tests.node.protocol.history import prune
from tests.node.protocol.test_admins import Consortium

HONEST, PLANTED = prior("+-000"), prior("+-+++")


@pytest.fixture
def version():
    return 3


@pytest.fixture
def driver(chain):
    """The first agent has most of the stake, and so its way."""
    driver = Consortium(chain, agents=[500, 100, 100])
    for _ in range(2):
        driver.whole_round(dict.fromkeys(driver.agents, HONEST) | {driver.agents[0]: PLANTED})
    return driver


def forgetting(driver, *members, data=None):
    addresses, last = (
        [who.address for who in members],
        driver.round().number - bool(driver.open_round()),
    )
    if data is None:
        data = driver.chain.read(
            lambda ledger: history_in(ledger, driver.name).without(addresses, last).encode()
        )
    driver.chain.send(ALICE, store_basis_part={"data": data})
    return {"addresses": addresses, "round": last, "bank_parts": [sha256(data)]}


def revotes(chain):
    return chain.read(lambda ledger: [one.is_right for one in check_revotes(ledger)])


def test_the_bank_is_as_if_they_had_never_come_and_they_are_expelled(driver):
    culprit, *rest = driver.agents
    assert driver.bank() == bank_of(PLANTED, 2)
    driver.decide(forget=forgetting(driver, culprit))
    assert driver.bank() == bank_of(HONEST, 2)
    assert (driver.round().restored_round, driver.round().forgotten) == (2, [culprit.address])
    with rejected(Reason.NOT_AUTHORISED):
        driver.join(culprit)
    driver.whole_round(dict.fromkeys(rest, HONEST))
    driver.decide(forget=forgetting(driver, rest[0]))  # the first stays forgotten
    assert driver.bank() == bank_of(HONEST, 3)
    assert revotes(driver.chain) == [True, True]
    assert audit(driver.chain.store).head == driver.chain.machine.head
    driver.whole_round({rest[1]: prior("-----")})  # the last aggregate is never pruned
    driver.chain.wait(10_000)
    prune(driver.chain)
    assert revotes(driver.chain) == [None, None]


def test_voting_again_with_everyone_gives_the_same_bank_across_a_rollback(driver):
    driver.decide(rollback=driver.rollback(1))
    driver.whole_round(appraisal=[0, 0, 0, 9_000, 0, 0, 0])
    again = driver.chain.read(lambda ledger: history_in(ledger, driver.name).without([], 4))
    assert again == driver.bank()


def test_a_forgotten_validators_ballots_no_longer_count(chain):
    driver = Consortium(chain, agents=[500, 100, 100], validators=[500, 100, 100])
    driver.submit(dict.fromkeys(driver.agents, HONEST) | {driver.agents[0]: PLANTED})
    ballots = dict.fromkeys(driver.validators, driver.ballot({driver.agents[0]: USELESS}))
    driver.play(pb.PHASE_VALIDATE, ballots | {driver.validators[0]: [GOOD] * 3})
    driver.appraise()
    assert driver.bank() == bank_of(PLANTED)
    driver.decide(forget=forgetting(driver, driver.validators[0]))
    assert not driver.bank().values.any()  # the rest hold under a third of the seated stake


def test_the_audit_finds_a_bank_that_the_admins_made_up(driver):
    driver.decide(
        forget=forgetting(driver, driver.agents[0], data=bank_of(prior("-----")).encode())
    )
    assert revotes(driver.chain) == [False]


@pytest.mark.parametrize(
    "data",
    [
        b"junk",
        Bank.empty(3, 5).encode(),
        bank_of(HONEST, 2**52).encode(),
        Bank.empty(2, 5).encode()[:-1] + b"\x80",
    ],
    ids=["junk", "another shape", "huge", "padded"],
)
def test_only_a_bank_that_rounds_can_add_to_is_taken(driver, data):
    with rejected(Reason.BAD_ARGUMENT, "not a bank"):
        driver.propose(forget=forgetting(driver, driver.agents[0], data=data))


def test_one_that_would_bring_back_the_forgotten_is_superseded(driver):
    first, second = (forgetting(driver, who) for who in driver.agents[:2])
    waiting = driver.propose(forget=second)
    driver.decide(forget=first)
    assert driver.status(waiting) == pb.PROPOSAL_STATUS_SUPERSEDED
    with rejected(Reason.OUT_OF_PHASE, "superseded"):
        driver.approve(waiting)
    with rejected(Reason.OUT_OF_PHASE, "has been replaced since round 2"):
        driver.propose(forget=second)


def test_a_round_that_closes_in_the_meantime_is_undone_too(driver):
    driver.submit(dict.fromkeys(driver.agents, PLANTED))
    driver.decide(forget=forgetting(driver, driver.agents[0]))
    driver.validate()
    driver.appraise()
    driver.chain.block()
    assert (driver.round().number, driver.bank()) == (4, bank_of(HONEST, 2))


def refunds(chain):
    return {p.address: p.amount for p in chain.scan(Payout) if p.cause == pb.CAUSE_REFUND}


def test_closing_returns_the_pool_by_what_each_put_in_and_ends_the_rounds(driver):
    chain = driver.chain
    chain.send(BOB, fund={"schema": driver.name, "amount": tokens(500) + 1})
    left = chain.held(driver.name, Pool.REWARDS)
    first, second = driver.propose(close={}), driver.propose(close={})
    driver.approve(first)
    assert sum(refunds(chain).values()) == left
    assert abs(refunds(chain)[BANKER.address] - 2 * left // 3) <= 1
    assert (chain.scan(Seat), driver.status(second)) == ([], pb.PROPOSAL_STATUS_SUPERSEDED)
    for act in (
        lambda: driver.join(driver.agents[0]),
        lambda: driver.propose(close={}),
        lambda: chain.send(BOB, fund={"schema": driver.name, "amount": 1}),
    ):
        with rejected(Reason.NOT_AUTHORISED, "the admins closed code"):
            act()
    assert driver.bank() == bank_of(PLANTED, 2)


def test_what_was_funded_before_the_upgrade_goes_to_the_creator(new_chain):
    driver = Consortium(chain := new_chain(version=2))
    with rejected(Reason.UNDECODABLE):
        driver.propose(close={})
    chain.upgrade()
    chain.send(BOB, fund={"schema": driver.name, "amount": tokens(7)})
    driver.decide(close={})
    assert refunds(chain) == {driver.founder.address: tokens(1_000), BOB.address: tokens(7)}


def test_a_schema_has_a_limit_on_funders_but_takes_more_from_those_it_has(driver, monkeypatch):
    monkeypatch.setattr(pools, "MAX_FUNDERS", 2)
    fund = {"schema": driver.name, "amount": 1}
    for who in (BOB, BANKER, driver.founder):
        driver.chain.send(who, fund=fund)
    with rejected(Reason.LIMIT_REACHED, "already has 2 funders"):
        driver.chain.send(ALICE, fund=fund)
