import pytest

from priorchain import v1 as pb
from priorchain.node.api.streams import _events_after
from priorchain.node.protocol import banks, pruning
from priorchain.node.protocol.audit import audit
from priorchain.node.views import records as views
from priorchain_ledger import Reason, history
from priorchain_ledger.records import (
    KINDS,
    Event,
    Head,
    PastBank,
    Payout,
    Receipt,
    StoredBlock,
    StoredPrior,
)
from priorchain_ledger.scrub import scrub
from tests.in_process import ALICE, BOB, SeatedSchema, prior, rejected
from tests.node.protocol.history import expiring, mirror, play, prune

PAY_BOB = {"transfer": {"recipient": BOB.address, "amount": 1}}


@pytest.fixture
def chain(new_chain):
    return expiring(new_chain(version=2))


def counts(chain):
    return {kind.kind: len(chain.scan(kind)) for kind in KINDS}


def test_nothing_is_deleted_on_the_first_protocol(new_chain):
    chain = new_chain()
    play(SeatedSchema(chain, agents=1, validators=1), 1)
    before = counts(chain)
    prune(chain)
    assert counts(chain) == before


@pytest.mark.slow
def test_a_node_that_prunes_after_every_block_agrees_with_an_archive(chain, new_chain, monkeypatch):
    monkeypatch.setattr(banks, "_ROUNDS_PER_KEPT_BANK", 2)
    pruned = new_chain(version=2)
    apply = pruned.apply
    pruned.apply = lambda block: (apply(block), prune(pruned))[0]
    mirror(chain, pruned)
    driver = SeatedSchema(chain, agents=2, validators=1)
    records = play(driver, 3)
    for _ in range(2):  # the same priors again, after they were deleted
        records.append(
            driver.whole_round(dict(zip(driver.agents, [prior(), prior(scale=5)], strict=True)))
        )
        chain.wait(15_000)

    height = chain.machine.head.height
    assert [head.height for head in pruned.scan(Head)] == [0, *range(height - 3, height + 1)]
    assert [block.height for block in pruned.scan(StoredBlock)] == [
        0,
        *range(height - 3, height + 1),
    ]
    assert [pruned.scan(kind) for kind in (Event, Payout, PastBank, Receipt)] == [[]] * 4
    assert [stored.id for stored in pruned.scan(StoredPrior)] == [records[-1].aggregate.id]
    assert [pruned.read(views.closed_round, "code", r.number) for r in records] == records
    for number in (4, 5):
        assert pruned.read(banks.encoded_as_of, "code", number) == driver.bank(number).encode()

    gone = f"is pruned: this node's earliest height is {height - 2}"
    for question in [
        (banks.encoded_as_of, "code", 2),
        (banks.prior_of, records[0].submissions[0].prior_id),
        (_events_after, "code", 0),
        (history.require_height, height - 3, "a block"),
    ]:
        with rejected(Reason.PRUNED, gone):
            pruned.read(*question)
    scrub(pruned.store)
    result = audit(pruned.store)
    assert (result.replayed, result.earliest_height, result.is_signed) == (False, height - 2, True)


def test_what_is_within_the_kept_heights_stays_whole(chain):
    driver = SeatedSchema(chain, agents=2, validators=1)
    first, second, _ = play(driver, 3)
    chain.wait(15_000)
    blocks, banks_before = chain.scan(StoredBlock), [driver.bank(n) for n in (1, 2, 3)]
    prune(chain, keep=chain.machine.head.height - second.opened_height)
    assert chain.scan(StoredBlock)[1:] == blocks[second.opened_height - 1 :]
    assert [driver.bank(n) for n in (1, 2, 3)] == banks_before
    assert {payout.round for payout in chain.scan(Payout)} == {2, 3}
    assert {pb.RoundEvent.FromString(event.data).round for event in chain.scan(Event)} == {2, 3}
    assert min(receipt.height for receipt in chain.scan(Receipt)) == second.opened_height
    assert not chain.scan(StoredPrior, first.submissions[0].prior_id)


def test_a_receipt_stays_while_its_transaction_could_run(chain):
    chain.send(ALICE, expires=0, **PAY_BOB)
    chain.send(ALICE, expires=100, **PAY_BOB)
    for after_ms in (1, 1, 1, 95):
        chain.block(after_ms=after_ms)
    prune(chain)
    assert sorted(receipt.expires for receipt in chain.scan(Receipt)) == [0, 100]
    chain.block()
    prune(chain)
    assert [receipt.expires for receipt in chain.scan(Receipt)] == [0]


def test_a_step_is_bounded_and_says_whether_more_remains(chain, monkeypatch):
    monkeypatch.setattr(pruning, "_BLOCKS", 3)
    for _ in range(12):
        chain.block()
    steps = [
        (pruning.prune(chain.store, 99), chain.read(history.earliest_height)) for _ in range(4)
    ]
    assert steps == [(True, 5), (True, 9), (False, 10), (False, 10)]
