from priorchain.lab import classifier_privacy, trial
from priorchain.lab.classifier import DeskPopulation
from priorchain.lab.outcomes import summarise
from priorchain.lab.scenarios import SCENARIOS, Scenario
from priorchain.member.progress import logged


def test_swapped_labels_with_a_third_of_the_ballots_do_not_pass(encoder):
    population = DeskPopulation.deal(encoder, seed=0)
    clean = trial.run(population, Scenario("no-attack"), 0, rounds=1)
    found = summarise(trial.run(population, SCENARIOS["swapped-labels"], 30, rounds=1), clean)
    assert (found.passed, found.honest_slashed) == (0, 0)
    assert found.drop > 0.9


def test_the_audit_stands_and_refutes_both_broken_members(encoder):
    found = classifier_privacy.investigate(encoder, 1, 1_000, 0, logged)
    assert [one.is_refuted for one in found.audit] == [False, True, True]
