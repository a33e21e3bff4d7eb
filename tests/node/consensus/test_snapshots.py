"""What strangers can make a node spend on snapshots."""

import shutil
from types import SimpleNamespace

import pytest

from priorchain.chain.errors import Busy, Unavailable
from priorchain.node.consensus import snapshots
from priorchain.node.consensus.retention import Retention
from priorchain.node.consensus.snapshots import Snapshots
from priorchain_ledger import Reason, Rejected
from tests.in_process import rejected


class Node:
    def __init__(self, chain, folder):
        self.chain, self.folder, self.now = chain, folder, 0.0
        self.engine = SimpleNamespace(
            store=chain.machine.store, genesis=chain.genesis, complete=id, require_running=dict
        )
        self.snapshots = Snapshots(self.engine, folder, lambda: self.now)

    def after(self, seconds):
        """The height that it offers after that time, and one more block."""
        self.now += seconds
        self.chain.block()
        try:
            return self.snapshots.offer().height
        except Busy:
            self.snapshots.step()
            return self.snapshots.offer().height

    def files(self):
        self.snapshots.step()
        return sorted(int(file.stem) for file in self.folder.iterdir())


@pytest.fixture
def node(new_chain, tmp_path):
    return Node(new_chain(version=2), tmp_path / "snapshots")


def test_requests_share_a_snapshot_and_a_download_is_not_cut_short(node):
    first = node.after(0)
    assert node.after(snapshots.MIN_REST_SECONDS - 1) == first
    second = node.after(1)
    assert node.snapshots.chunk(first, 0)
    assert node.after(snapshots.IN_USE_SECONDS) == second > first
    third = node.after(1)
    assert node.files() == [second, third]
    assert node.snapshots.chunk(third, 2**64 - 1) == b""
    with rejected(Reason.NOT_FOUND, "expired"):
        node.snapshots.chunk(first, 0)


def test_a_snapshot_holds_pruning_back_until_it_is_unread_or_old(node):
    height = node.after(0)
    while node.now + snapshots.UNREAD_SECONDS <= snapshots.MAX_AGE_SECONDS:
        node.now += snapshots.UNREAD_SECONDS
        assert (node.files(), node.engine.needed_height) == ([height], height)
        node.snapshots.chunk(height, 0)
    node.now += 1
    assert (node.files(), node.engine.needed_height) == ([], None)
    node.after(0)
    node.now += snapshots.UNREAD_SECONDS + 1
    assert (node.files(), node.engine.needed_height) == ([], None)


def test_a_deleted_snapshot_is_refused_without_its_path_and_made_again(node):
    height = node.after(0)
    shutil.rmtree(node.folder)
    with pytest.raises(Rejected, match="try again") as refusal:
        node.snapshots.chunk(height, 0)
    assert str(node.folder) not in str(refusal.value)
    assert node.snapshots.chunk(node.after(snapshots.MIN_REST_SECONDS), 0)


def test_a_snapshot_never_takes_the_last_of_the_disk(node, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=2**20))
    with pytest.raises(Unavailable, match="cannot write a snapshot"):
        node.after(0)
    assert node.files() == []


def test_a_block_is_kept_until_both_limits_have_passed(chain):
    for _ in range(10):
        chain.block(after_ms=1_000)
    with chain.machine.store.snapshot() as ledger:
        last = ledger.head().height
        limits = [(3, None), (3, 2_000), (3, 5_000), (3, 4_999), (99, None), (3, 10**9)]
        firsts = [Retention(*limit).first_kept(ledger) for limit in limits]
    assert firsts == [last - 2, last - 2, last - 5, last - 4, 0, 0]
