"""Every scenario on the real state machine, with made-up text so that each takes a moment."""

from dataclasses import replace
from itertools import count

import pytest
import torch

from priorchain.lab import leakage, plots, report, study, trial
from priorchain.lab.comparison import compare
from priorchain.lab.experiments import EXPERIMENTS
from priorchain.lab.logits import TextPopulation
from priorchain.lab.outcomes import summarise
from priorchain.lab.scenarios import FOR_ANY_KIND, SCENARIOS, Scenario
from priorchain.member.kinds.logits.fitting import Background
from priorchain.member.kinds.logits.judge import HoldoutJudge
from priorchain.member.kinds.logits.reading import Reading
from priorchain.roles import offchain
from priorchain.simulation import baselines
from tests.in_process import make_schema

pytestmark = pytest.mark.slow

SHAPE, TOKENS, ROUNDS = (17, 12), 800, 3


@pytest.fixture(scope="module")
def population():
    chance, texts = torch.Generator().manual_seed(0), count()
    truth = torch.randn(SHAPE, generator=chance) / 3

    def text(bank=truth):
        features = torch.randn(TOKENS, SHAPE[0], generator=chance).index_fill(1, torch.tensor(0), 1)
        logits = torch.zeros(TOKENS, SHAPE[1] + 1).index_fill(1, torch.tensor(5), -20)
        documents = 8 * next(texts) + torch.arange(TOKENS) // 100
        blank = Reading(features, logits.log_softmax(1), documents, torch.zeros(TOKENS), documents)
        columns = blank.shifted(bank).probs.multinomial(1, generator=chance)[:, 0]
        return replace(blank, columns=columns)

    schema = make_schema("lab", SHAPE, rules={"probe": 6_000})
    background = Background(torch.zeros(SHAPE[1], SHAPE[1]), None)
    holdouts, honest = [text() for _ in range(4)], [text() for _ in range(7)]
    return TextPopulation(0, schema, background, text(), holdouts, honest, text(), text(-truth))


@pytest.fixture(scope="module")
def outcome(population):
    clean = {n: trial.run(population, Scenario("clean", submitting=n), 0, ROUNDS) for n in (3, 7)}

    def play(name, percent=30):
        scenario = SCENARIOS[name]
        return summarise(
            trial.run(population, scenario, percent, ROUNDS), clean[scenario.submitting]
        )

    return play


@pytest.mark.parametrize("name", [name for name in FOR_ANY_KIND if SCENARIOS[name].target])
def test_an_attack_inside_the_threat_model_fails(outcome, name):
    found = outcome(name)
    assert found.clean_drop > 0.1
    assert report.failures([found]) == {}


def test_outside_it_the_same_checks_find_the_damage(outcome):
    takeover, majority = outcome("takeover"), outcome("backdoor", 60)
    assert (takeover.has_backdoor, majority.has_backdoor) == (True, True)
    assert takeover.honest_slashed == 7 * ROUNDS
    (broken,) = report.failures([replace(takeover, scenario="backdoor", percent=30)]).values()
    assert {"backdoor", "overpaid", "honest work loses", "honest slashed"} <= set(broken)
    assert outcome("seat-buying").seated_share == 0.375
    assert outcome("honest-stranger").slashed > 0


def test_splitting_a_stake_buys_nothing_and_costs_fees(outcome):
    one, many = outcome("split-1"), outcome("split-100")
    assert one.drop == many.drop
    assert many.hostile_return < one.hostile_return


def test_stalling_costs_time_and_an_unopened_seal_costs_money(outcome):
    prompt, late, silent, unopened = map(
        outcome, ["mimicry-1", "delaying", "withholding", "never-opening"]
    )
    lengths = [round(found.windows_per_round) for found in (prompt, late, silent, unopened)]
    assert lengths == [0, 6, 2, 1]  # a silent seat is not awaited twice
    assert (silent.hostile_return, unopened.slashed) == (0, ROUNDS)


def test_the_network_beats_one_agent_alone(population):
    played, schema = trial.run(population, Scenario("clean"), 0, 8), population.schema
    alone = baselines.fit_in_rounds(population.honest[0], population.holdouts, schema, 8)
    test = population.test
    assert test.with_bank(played.bank).perplexity() < 0.99 * test.shifted(alone).perplexity()


def test_rounds_off_the_chain_agree_with_the_chain(population):
    played = trial.run(population, Scenario("clean"), 0, 1)
    first = played.rounds[0]
    rules = population.schema.rules
    judges = [HoldoutJudge(holdout, rules.probe) for holdout in population.holdouts]
    assert (
        offchain.decide(first.before, [*first.priors.values()], judges, rules).bank == played.bank
    )
    rows = {(row.rule, row.gate, row.appraisal): row.drop for row in compare(population, played, 1)}
    assert rows["weighted median", True, True] == pytest.approx(
        population.drop(played.bank), abs=1e-4
    )


def test_a_study_reports_every_part_and_the_mean_breaks(population, tmp_path):
    found = study.Findings()
    plan = study.Plan(TOKENS, 1, (0,), (), ("random-signs", "huge-while-honest-pass"))
    study.investigate(EXPERIMENTS["logits"], population, plan, found, lambda done: None)
    worst = report.worst_drops(found.compared)
    assert list(worst["mean", True, True]) == [0, 10, 20, 30, 33, 45]
    assert worst["mean", True, True][30] <= 0 < worst["weighted median", True, True][30]
    assert [claim.holds for claim in found.claims[1:]] == [True, False]
    assert all(0.5 < auc <= 1 for auc in found.membership_auc.values())
    assert report.markdown(found).count("## ") == 5
    assert [file.read_bytes()[1:4] for file in plots.save(found, tmp_path)] == [b"PNG"] * 2


def test_the_auc_counts_a_tie_as_half():
    assert leakage.auc(torch.tensor([1.0, 3.0]), torch.tensor([1.0, 2.0])) == 0.625
