import pytest

from priorchain import v1 as pb
from priorchain.chain import gains


def test_only_accepted_gains_add_up_and_a_rollback_returns_to_an_earlier_total():
    totals = [0]
    for record in [
        pb.Round(aggregate={"gain": 500, "accepted": True}),
        pb.Round(aggregate={"gain": 70}),
        pb.Round(aggregate={"gain": 40, "accepted": True}),
        pb.Round(outcome=pb.OUTCOME_ROLLED_BACK, restored_round=1),
        pb.Round(aggregate={"gain": 3, "accepted": True}),
    ]:
        totals.append(gains.total_after(record, totals))
    assert totals == [0, 500, 500, 540, 500, 503]


def test_a_gain_of_the_logarithm_of_two_halves_the_perplexity():
    assert gains.perplexity_drop(693_147) == pytest.approx(50, abs=1e-4)


def test_a_drop_is_never_rounded_up_to_all_of_the_perplexity():
    assert [*map(gains.drop_in_words, (693_147, 9_000_000))] == ["50.0%", "over 99.9%"]
