import random
import tracemalloc
from contextlib import closing
from dataclasses import replace
from itertools import chain as concatenated
from itertools import repeat

import msgpack
import pytest

from priorchain import v1 as pb
from priorchain.chain import proofs, transactions
from priorchain.node.api.proofs import _prove
from priorchain.node.protocol import banks, snapshots
from priorchain.node.protocol.audit import audit
from priorchain_ledger import Reason, encoding, history
from priorchain_ledger.records import Event, Holding, Receipt, StoredBlock, StoredPrior
from priorchain_ledger.scrub import scrub
from tests.in_process import ALICE, BOB, CHAIN_ID, Chain, SeatedSchema, rejected
from tests.node.protocol.history import expiring, joined, mirror, play, prune, restore, snapshot_of

PAY_BOB = {"transfer": {"recipient": BOB.address, "amount": 1}}


def midway(chain):
    """A round has closed, and the next one's priors wait for their scores."""
    driver = SeatedSchema(chain, agents=2, validators=1)
    expiring(chain)
    play(driver, 1)
    driver.submit()
    return driver


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    with closing(Chain(tmp_path_factory.mktemp("source") / "ledger.db", version=2)) as chain:
        midway(chain)
        yield chain


@pytest.fixture
def refuse(source, tmp_path):
    def check(data, cause, reason=Reason.BAD_FILE, **options):
        with rejected(reason, cause):
            restore(source, tmp_path / "new.db", data, **options)
        assert not list(tmp_path.iterdir())

    return check


def records_in(data):
    return [encoding.decode(frame) for frame in snapshots._frames([data], len(data))]


def stream_of(records):
    frames = (
        r if isinstance(r, bytes) else next(encoding.encode_each(type(r), [r])) for r in records
    )
    return b"PCS\x01" + b"".join(len(frame).to_bytes(4) + frame for frame in frames) + bytes(4)


@pytest.mark.parametrize("version", [1, 2])
def test_a_node_that_joins_within_a_round_agrees_from_then_on(new_chain, tmp_path, version):
    chain = new_chain(version=version)
    lasting = chain.sign(ALICE, **PAY_BOB)
    chain.run(lasting)
    driver = SeatedSchema(chain, agents=2, validators=1)
    play(driver, 1)
    driver.submit()
    if version == 1:
        chain.upgrade()
    chain.run(fresh := expiring(chain).sign(ALICE, **PAY_BOB))

    with joined(chain, tmp_path / "new.db") as new:
        assert (new.genesis, new.machine.head) == (chain.genesis, chain.machine.head)
        assert new.read(history.earliest_height) == chain.machine.head.height + 1
        assert snapshot_of(new) == snapshot_of(chain)
        mirror(chain, new)
        # Under a new nonce, only its receipt keeps a body from running again.
        bodies = [pb.Transaction.FromString(raw).body for raw in (lasting, fresh)]
        chain.block(*(transactions.sign(ALICE, CHAIN_ID, 2, body) for body in bodies))
        assert chain.held(BOB) == 10**9 + 2
        driver.validate()
        driver.appraise()
        play(driver, 1)
        assert new.read(banks.encoded_as_of, "code", 1) == driver.bank(1).encode()
        scrub(new.store)
        assert not audit(new.store).replayed


def test_a_new_ledger_proves_a_round_from_before_it_joined(source, tmp_path):
    with joined(source, tmp_path / "new.db") as new:
        proof, height = new.read(_prove, "code", 1)
    leaf, head = proofs.round_leaf("code", 1, proof.record), source.machine.head
    assert height == head.height
    assert proofs.proven_state(leaf, proof.record_path, proof.state) == head.state_hash


def test_a_pruned_node_writes_the_bytes_that_an_archive_does(new_chain):
    chain = new_chain(version=2)
    driver = midway(chain)
    chain.wait(5_000)
    driver.validate()
    before = snapshot_of(chain)
    prune(chain)
    assert snapshot_of(chain) == before


def test_chunks_are_bounded_and_may_be_cut_anyhow(source, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "CHUNK_BYTES", 1_001)
    chunks = source.read(lambda ledger: list(snapshots.write(ledger)))
    assert {len(chunk) for chunk in chunks[:-1]} == {1_001}
    assert snapshots.describe(chunks[0]) == source.machine.head
    assert restore(source, tmp_path / "new.db", [b"", *chunks, b""]) == source.genesis
    with rejected(Reason.ALREADY_EXISTS):
        restore(source, tmp_path / "new.db", chunks)


def test_the_first_protocol_has_none(chain):
    chain.block()
    with rejected(Reason.NOT_FOUND, "protocol 2"):
        snapshot_of(chain)


def test_a_wrong_cut_or_oversized_one_is_refused_with_its_cause(source, refuse):
    data, height = snapshot_of(source), source.machine.head.height
    refuse(data, f"of height {height}, not {height + 1}", height=height + 1)
    refuse(data, f"header {height + 1} signs", state_hash=bytes(32))
    refuse(b"<html>", "does not start as a snapshot")
    refuse(b"PCS\x02" + data[4:], "its format is 2")
    for length in (0, 6, len(data) // 2, len(data) - 4, len(data) - 1):
        refuse(data[:length], f"cut short, after {length} bytes")
    refuse(data + b"x", "goes on after its end")
    refuse(data, f"more than {len(data) - 1} bytes", Reason.TOO_LARGE, max_bytes=len(data) - 1)
    refuse(data[:-4] + b"\xff" * 4, "a record of 4294967295 bytes", Reason.TOO_LARGE)


@pytest.mark.slow
def test_no_record_can_be_left_out_repeated_or_added(source, refuse):
    records = records_in(snapshot_of(source))
    assert stream_of(records) == snapshot_of(source)
    one_of_each = {(type(r), bool(getattr(r, "expires", 0))): i for i, r in enumerate(records)}
    for index in one_of_each.values():
        refuse(stream_of(records[:index] + records[index + 1 :]), "refused")
    holding = next(record for record in records if isinstance(record, Holding))
    for extra, cause in [
        (holding, "extra, repeated"),
        (replace(holding, owner="x"), "its state is not"),
        (Receipt(bytes(32), 0, 0, expires=2**40), "extra, repeated"),
        (StoredPrior(bytes(32), b""), "extra, repeated"),
        (Event("code", 1, b""), "no part of the state"),
        (StoredBlock(1, b""), "no part of the state"),
    ]:
        refuse(stream_of([*records, extra]), cause)


@pytest.mark.slow
def test_a_flipped_bit_anywhere_is_refused(source, tmp_path):
    data, chance = snapshot_of(source), random.Random(0)
    for position in [*range(4, 200, 14), *chance.sample(range(len(data)), 30)]:
        flipped = bytearray(data)
        flipped[position] ^= 1 << chance.randrange(8)
        with pytest.raises(ValueError, match=r"^the snapshot "):
            restore(source, tmp_path / "new.db", bytes(flipped))


@pytest.mark.parametrize(
    "row",
    [
        [],
        7,
        ["no_such_kind", 1],
        ["nonce", "a", 1, 2],
        ["nonce", b"a", 1],
        ["nonce", "a", 2**63],
        ["nonce", "a", 1.5],
        ["nonce", "a", None],
        ["nonce", ["a"], 1],
        ["nonce", {"a": 1}, 1],
    ],
)
def test_a_malformed_record_is_refused(source, refuse, row):
    opening = records_in(snapshot_of(source))[:3]
    refuse(stream_of([*opening, msgpack.packb(row)]), "a record is malformed")


@pytest.mark.slow
def test_an_endless_one_is_refused_in_little_memory(source, refuse):
    opening = stream_of(records_in(snapshot_of(source))[:3])[:-4]
    filler = stream_of([StoredPrior(bytes(32), bytes(2**19))])[4:-4]
    tracemalloc.start()
    refuse(concatenated([opening], repeat(filler)), "more than", Reason.TOO_LARGE, max_bytes=2**26)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**23
