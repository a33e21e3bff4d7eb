"""On made-up readings, whose truth is known."""

from dataclasses import replace

import pytest
import torch

from priorchain.member.kinds.logits import estimate, evaluation
from priorchain.member.kinds.logits.fitting import Background
from priorchain.member.kinds.logits.reading import Reading
from priorchain.member.measures import comparison
from priorchain_ledger import Reason
from tests.in_process import rejected

TRUTH = torch.randn(4, 6, generator=torch.Generator().manual_seed(0)) / 2


def text_from(bank, seed=0, tokens=2_000):
    """A model that expects all tokens alike, on text that follows `bank`."""
    chance = torch.Generator().manual_seed(seed)
    features, even = torch.randn(tokens, 4, generator=chance), torch.zeros(tokens, 7).log_softmax(1)
    blank = Reading(
        features, even, torch.zeros(tokens), torch.zeros(tokens), torch.arange(tokens) // 50
    )
    return replace(blank, columns=blank.shifted(bank).probs.multinomial(1, generator=chance)[:, 0])


def test_the_interval_usually_holds_the_true_drop(monkeypatch):
    monkeypatch.setattr(comparison, "_RESAMPLES", 300)

    def measure(text):
        return evaluation.compare(text, text.shifted(TRUTH))

    truth = measure(text_from(TRUTH, 99, 200_000)).drop
    results = [measure(text_from(TRUTH, seed)) for seed in range(40)]
    assert sum(result.low < truth < result.high for result in results) >= 34
    assert all(result.high - result.low < 0.1 for result in results)


@pytest.mark.parametrize(("bank", "strength"), [(TRUTH, 1), (2 * TRUTH, 0.5), (-TRUTH, 0)])
def test_the_suggested_strength_recovers_the_truth(bank, strength):
    assert evaluation.suggest_strength(text_from(TRUTH), bank) == strength


def test_there_is_nothing_to_gain_where_the_model_is_right():
    background = Background(torch.zeros(6, 6), None)
    assert estimate.on_reading(text_from(TRUTH), background).is_worthwhile
    assert not estimate.on_reading(text_from(0 * TRUTH), background).is_worthwhile
    with rejected(Reason.BAD_FILE, "needs 1000 tokens"):
        estimate.on_reading(text_from(TRUTH, tokens=999), background)


def test_no_document_is_dealt_twice():
    parts = evaluation.deal(text_from(TRUTH), (2, 1, 1))
    assert [len(part) for part in parts] == [1_000, 500, 500]
    assert sum(len(part.documents.unique()) for part in parts) == 40
