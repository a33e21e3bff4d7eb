"""A short, repeatable run of each fuzz target. scripts/fuzz runs them for longer, with coverage."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz.targets import TARGETS, Abci

pytestmark = pytest.mark.slow

EDGES = [b"", b"\x00", b"\xff", b"\x80", b"\xff" * 4, b"\xff" * 8 + b"\x7f", b"\xff" * 9 + b"\x01"]
EDITS = st.tuples(
    st.integers(0, 9_999), st.integers(0, 4), st.sampled_from(EDGES) | st.binary(max_size=4)
)


@pytest.mark.parametrize("name", TARGETS)
def test_no_mutation_of_a_valid_input_breaks_its_target(name, tmp_path):
    target, verdicts = TARGETS[name](tmp_path), Counter()
    assert Counter(map(target, target.seeds))["accepted"] >= len(target.seeds) - 3

    @settings(max_examples=400)
    @given(st.sampled_from(target.seeds), st.lists(EDITS, min_size=1, max_size=3))
    def mutate(data, edits):
        for place, removed, added in edits:
            place %= len(data) + 1
            data = data[:place] + added + data[place + removed :]
        verdicts[target(data)] += 1

    mutate()
    assert min(verdicts["accepted"], verdicts["refused"]) > 0


@pytest.mark.parametrize(
    "length", [b"\xff" * 8 + b"\x7f", b"\xff" * 9 + b"\x01", b"\xff" * 5 + b"\x7f"]
)
def test_a_frame_that_claims_more_than_memory_holds_ends_the_conversation(length, tmp_path):
    assert Abci(tmp_path)(length + b"x") == "refused"
