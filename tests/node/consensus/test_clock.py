import pytest

from priorchain.node.consensus.clock import JUMP_PATIENCE_MS, BlockClock

START, DAY, GAP = 1_700_000_000_000, 86_400_000, 5_000


class Orderer:
    """Makes blocks on a machine whose wall clock is `error` ms ahead of the truth."""

    def __init__(self, error=0, last_block=START):
        self.passed, self.error, self.time = 0, error, last_block
        self.clock = BlockClock(GAP, lambda: START + self.passed + self.error, lambda: self.passed)

    def block_after(self, ms):
        """How much later the block is dated than the last."""
        self.passed += ms
        before, self.time = self.time, self.clock.next_time(self.time)
        return self.time - before


@pytest.mark.parametrize("error", [DAY, 11_000, -11_000, -DAY, -START])
def test_a_wrong_reading_leaves_no_trace(error):
    orderer = Orderer()
    assert orderer.block_after(1_000) == 1_000
    orderer.error = error
    assert [orderer.block_after(ms) for ms in (1, 4_000, 30)] == [1, 4_000, 30]
    assert orderer.clock.doubted_ms == max(error, 0)
    orderer.error = 0
    assert orderer.block_after(2_000) == 2_000
    assert (orderer.time, orderer.clock.doubted_ms) == (START + orderer.passed, 0)


def test_a_jump_that_lasts_is_believed():
    orderer = Orderer()
    orderer.error = DAY
    orderer.block_after(0)
    assert orderer.block_after(JUMP_PATIENCE_MS - 1) == JUMP_PATIENCE_MS - 1
    assert (orderer.block_after(1), orderer.clock.doubted_ms) == (DAY + 1, 0)


def test_a_chain_that_is_ahead_runs_at_the_true_rate_and_idles_back_to_the_clock():
    orderer = Orderer(last_block=START + 60_000)
    orderer.passed += 700
    assert orderer.clock.since(orderer.time) == 700
    assert [orderer.block_after(ms) for ms in (300, 4_000)] == [1_000, 4_000]
    assert [orderer.block_after(20_000) for _ in range(5)] == [GAP, GAP, GAP, GAP, 20_000]
    assert orderer.time == START + orderer.passed


def test_the_time_that_a_node_was_down_counts_as_waited():
    assert Orderer(last_block=START - DAY).clock.since(START - DAY) == DAY
