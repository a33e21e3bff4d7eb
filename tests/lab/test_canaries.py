import numpy as np
import pytest

from priorchain.lab.ballot_pay import try_rules
from priorchain.lab.canaries import audit, lower_bound, plant
from priorchain.member.batches import stream
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.design import design_schema
from priorchain.member.models.language_model import LanguageModel
from priorchain.simulation import tickets
from tests.member import checkpoints

pytestmark = pytest.mark.slow


def test_the_audit_refutes_only_the_agents_that_are_broken(tmp_path):
    wide = {"hidden_size": 128, "intermediate_size": 512, "head_dim": 64}  # to tell canaries apart
    model = LanguageModel(checkpoints.save(tmp_path, config=wide))
    sample = list(stream.examples_of(model, tickets.deal(1, 1, seed=0).sample))
    chance, (_, basis) = np.random.default_rng(0), design_schema(model, "audit", sample)
    with AdaptedModel(model, basis) as adapted:
        found = audit(adapted, sample[:4], plant(300, len(model.tokenizer), chance), 1.0, chance)
    refuted = {one.agent: one.is_refuted for one in found}
    assert refuted == {"as shipped": False, "without noise": True, "without clipping": True}


def test_the_bound_holds_for_randomised_response_and_is_nearly_tight():
    chance, epsilon, bounds = np.random.default_rng(0), 2.0, []
    for _ in range(40):
        is_in = chance.random(2_000) < 0.5
        lies = chance.random(2_000) < 1 / (1 + np.exp(epsilon))
        bounds.append(lower_bound((is_in ^ lies) + chance.random(2_000) / 2, is_in, 0))
    assert sum(bound > epsilon for bound in bounds) <= 2
    assert np.median(bounds) == pytest.approx(epsilon, abs=0.25)
    assert lower_bound(chance.random(2_000), is_in, 1e-5) == 0


def test_a_ballot_rule_works_only_where_honest_validators_agree():
    chance = np.random.default_rng(0)
    alike = [chance.normal(size=10) + 0.1 * chance.normal(size=(4, 10)) for _ in range(20)]
    unalike = [chance.normal(size=(4, 10)) for _ in range(20)]
    assert [rule.works for rule in try_rules(alike, chance)] == [True] * 3
    assert [rule.works for rule in try_rules(unalike, chance)] == [False] * 3
