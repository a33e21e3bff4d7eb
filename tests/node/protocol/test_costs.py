"""What a request may read and keep. Work is counted here; bench/load/costs times it."""

import tracemalloc
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.node.protocol.audit import audit
from priorchain_ledger import Amount, Fault, Reason, Rejected
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Definition, Holding, Record, Turn, Unbonding
from priorchain_ledger.store import Snapshot
from priorchain_ledger.supply import Supply
from tests.in_process import ALICE, BOB, BOTH_VERSIONS, SeatedSchema, prior, rejected, tokens

pytestmark = BOTH_VERSIONS


@pytest.fixture
def read(monkeypatch):
    """Counts the records that are read from SQLite, by kind."""
    counts, from_row = Counter(), Record.from_row.__func__

    def counting(kind, row):
        counts[kind] += 1
        return from_row(kind, row)

    monkeypatch.setattr(Record, "from_row", classmethod(counting))
    return counts


@pytest.mark.slow
def test_no_refusal_reads_a_definition_or_a_record_for_each_seat(chain, read):
    driver = SeatedSchema(chain, agents=30, validators=20, validator_seats=20, min_stake=tokens(50))
    poor, unstaked, outsider = *driver.agents[:2], chain.enrol("outsider")
    chain.send(poor, transfer={"recipient": BOB.address, "amount": chain.held(poor)})
    chain.send(unstaked, unstake={"amount": tokens(51)})
    seat = {"schema": driver.name, "role": pb.ROLE_AGENT}
    for reason, raw in [
        (Reason.STAKE_TOO_LOW, chain.sign(outsider, join=seat | {"role": pb.ROLE_VALIDATOR})),
        (Reason.NOT_SEATED, chain.sign(outsider, leave=seat)),
        (Reason.BALANCE_TOO_LOW, driver.sealed(poor, driver.opening(prior()))),
        (Reason.NOT_SEATED, driver.sealed(unstaked, driver.opening(prior()))),
    ]:
        for _ in range(2):  # the first time, each stake is confirmed
            read.clear()
            with rejected(reason):
                chain.check(raw)
        assert (read[Definition], read.total() <= 12) == (0, True), reason


def test_refused_schemas_leave_nothing_behind(chain):
    founder = chain.enrol("founder")
    empty_addresses = b"\x5a\x00" * 262_000
    definitions = [wire.encode(pb.Schema(name=f"s{n}")) + empty_addresses for n in range(4)]
    raws = [chain.sign(founder, create_schema={"definition": d}) for d in definitions]
    tracemalloc.start()
    for raw in raws:
        with suppress(Rejected):
            chain.check(raw)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (kept < 50_000, peak < 5 * len(raws[0])) == (True, True)


def test_an_audit_adds_up_all_holdings_as_often_for_a_long_history_as_for_a_short(
    chain, monkeypatch
):
    sums, total = [], Snapshot.total
    monkeypatch.setattr(Snapshot, "total", lambda *a, **k: sums.append(1) or total(*a, **k))

    def sums_in_an_audit():
        sums.clear()
        audit(chain.store)
        return len(sums)

    short = sums_in_an_audit()
    chain.wait(50_000)
    assert sums_in_an_audit() == short > 0


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (Holding(ALICE.address, Pool.FREE, tokens(1_000) + 1), "the supply"),
        (Unbonding(ALICE.address, 0, Amount(1)), "unbonding stake"),
        (Turn("code", 1, ALICE.address, Amount(1), 1, bond=Amount(1)), "the sum of bonds"),
    ],
)
def test_the_running_totals_notice_one_unit(chain, record, cause):
    with chain.store.snapshot() as ledger, pytest.raises(Fault, match=f"height 9, {cause} is"):
        Supply(ledger, chain.genesis.supply).add_block(
            ledger, {type(record): {record.key(): record}}, 9
        )


@pytest.mark.slow
def test_the_log_stays_small_while_a_live_ledger_is_audited(chain):
    chain.block()
    sizes = []

    def the_node_carries_on(_):
        if not sizes:
            chain.wait(1_000 * 5_000)
            sizes.append(Path(f"{chain.path}-wal").stat().st_size)

    assert audit(chain.store, the_node_carries_on).head == chain.machine.head
    assert sizes[0] < 5 * 2**20  # SQLite starts it afresh at 4 MB, if nobody reads an old state
