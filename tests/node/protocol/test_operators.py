import pytest

from priorchain import v1 as pb
from priorchain.chain import transactions
from priorchain_ledger import Reason
from priorchain_ledger.money import Pool
from priorchain_ledger.operators import MAX_OPERATORS
from priorchain_ledger.records import Holding, Nonce, Receipt
from tests.in_process import ALICE, BOB, BOTH_VERSIONS, CHAIN_ID, key, prior, rejected, tokens

pytestmark = BOTH_VERSIONS

HOT = key("hot")
TURNS = {"seal", "open", "pass_round"}


@pytest.fixture
def chain(new_chain):
    return new_chain(fee="0.001")


@pytest.fixture
def owner(chain, driver):
    chain.send(driver.agents[0], authorise={"operator": HOT.address})
    return driver.agents[0]


def seal_of(opening, author):
    digest = transactions.seal_digest(CHAIN_ID, author.address, opening)
    return {"schema": opening.schema, "round": 1, "phase": opening.phase, "digest": digest}


def state(chain):
    return chain.scan(Holding), chain.scan(Nonce), chain.scan(Receipt)


def test_an_operating_key_takes_its_owners_turns_at_its_owners_cost(chain, driver, owner):
    before, opening = chain.held(owner), driver.opening(prior())
    chain.send(HOT, account=owner.address, seal=seal_of(opening, owner))
    driver.finish_window(pb.PHASE_SUBMIT, pb.WINDOW_SEAL)
    chain.send(HOT, account=owner.address, open=opening)
    assert driver.submission(owner).prior_id == prior().id
    assert (chain.held(owner, Pool.BONDED), chain.held(HOT)) == (tokens(25), 0)
    assert chain.held(owner) == before - tokens(25) - 2_000


@pytest.mark.slow
@pytest.mark.parametrize("kind", sorted(set(pb.Action.DESCRIPTOR.fields_by_name) - TURNS))
def test_it_can_do_nothing_else_and_trying_costs_its_owner_nothing(chain, owner, kind):
    before, refusal = state(chain), (Reason.NOT_AUTHORISED, "may only seal, open and pass")
    if chain.machine.version == 1 and kind in ("approve", "propose", "unjail"):
        refusal = Reason.UNDECODABLE, "this protocol version does not know"
    with rejected(*refusal):
        chain.send(HOT, account=owner.address, **{kind: {}})
    assert state(chain) == before


def test_refused_turns_in_a_block_cannot_burn_the_owners_balance(chain, driver, owner):
    before = state(chain)
    with rejected(Reason.OUT_OF_PHASE):
        chain.send(HOT, account=owner.address, open=driver.opening(bytes(500_000)))
    assert state(chain) == before


def test_a_revoked_key_is_refused_and_its_successor_opens_its_seal(chain, driver, owner):
    opening, spare = driver.opening(prior()), key("spare")
    chain.send(HOT, account=owner.address, seal=seal_of(opening, owner))
    driver.finish_window(pb.PHASE_SUBMIT, pb.WINDOW_SEAL)
    chain.send(owner, revoke={"operator": HOT.address})
    with rejected(Reason.NOT_AUTHORISED, "may not sign for"):
        chain.send(HOT, account=owner.address, open=opening)
    chain.send(owner, authorise={"operator": spare.address})
    chain.send(spare, account=owner.address, open=opening)
    assert driver.submission(owner).act == pb.ACT_OPENED


def test_it_acts_only_for_the_account_that_authorised_it(chain, driver, owner):
    other = driver.agents[1]
    with rejected(Reason.NOT_AUTHORISED):
        chain.send(HOT, account=other.address, seal=seal_of(driver.opening(prior()), other))


def test_what_cannot_be_authorised_or_revoked(chain):
    for number in range(MAX_OPERATORS):
        chain.send(ALICE, authorise={"operator": key(f"operator{number}").address})
    for action, operator, reason in [
        ("authorise", BOB.address, Reason.LIMIT_REACHED),
        ("authorise", key("operator0").address, Reason.ALREADY_EXISTS),
        ("authorise", ALICE.address, Reason.BAD_ARGUMENT),
        ("authorise", "bob", Reason.BAD_ADDRESS),
        ("revoke", BOB.address, Reason.NOT_FOUND),
    ]:
        with rejected(reason):
            chain.send(ALICE, **{action: {"operator": operator}})
