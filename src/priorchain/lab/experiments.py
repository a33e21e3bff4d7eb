"""What the lab does with each kind of schema: its plans, its population and its own studies."""

from collections.abc import Iterator
from concurrent.futures import Executor
from typing import cast

from priorchain.lab import claims, classifier_privacy, leakage, privacy
from priorchain.lab.adapter import TicketPopulation
from priorchain.lab.classifier import DeskPopulation
from priorchain.lab.comparison import Compared, compare
from priorchain.lab.logits import DealtText, TextPopulation
from priorchain.lab.options import LabOptions
from priorchain.lab.populations import HONEST_AGENTS, Population
from priorchain.lab.study import PERCENTS, Experiment, Findings, Plan
from priorchain.lab.trial import Trial
from priorchain.member.corpus import Corpus, Tally
from priorchain.member.kinds.adapter import AdapterInfo
from priorchain.member.kinds.classifier import ClassifierInfo
from priorchain.member.kinds.logits import LogitsInfo
from priorchain.member.progress import Progress
from priorchain.simulation.texts import corpus_at, corpus_documents

_NOISE = "random-signs"
_STRONGEST = ("huge-while-honest-pass", "inner-product")


class _OnDesks(Experiment):
    own_options = ("epsilon", "accounts")
    audit = staticmethod(classifier_privacy.investigate)
    _SCENARIOS = (_NOISE, "inversion", "mimicry-25", "swapped-labels", "two-swapped-labels")
    quick = Plan(tokens=0, rounds=1, seeds=(0,), scenarios=_SCENARIOS)
    full = Plan(
        tokens=0,
        rounds=1,
        seeds=(0, 1, 2),
        scenarios=(*_SCENARIOS, "inner-product", "honest-stranger"),
        swept=("swapped-labels", "two-swapped-labels"),
    )

    def populations(
        self, options: LabOptions, plan: Plan, progress: Progress
    ) -> tuple[Iterator[Population], Tally]:
        encoder = options.load_model()
        return (DeskPopulation.deal(encoder, seed) for seed in plan.seeds), Tally()


class _OnTickets(Experiment):
    own_options = ("epsilon", "accounts")
    audit = staticmethod(privacy.investigate)
    # A trial of an adapter trains a model, so it takes about a minute.
    quick = Plan(
        tokens=0,
        rounds=16,
        seeds=(0,),
        scenarios=(_NOISE, "inversion", "inner-product", "backdoor"),
        swept=("backdoor",),
        percents=(10, 20, 30),
    )
    full = Plan(tokens=0, rounds=16, seeds=(0,), swept=("backdoor",), percents=(2, 5, *PERCENTS))

    def populations(
        self, options: LabOptions, plan: Plan, progress: Progress
    ) -> tuple[Iterator[Population], Tally]:
        model = options.load_model()
        return (TicketPopulation.deal(model, seed) for seed in plan.seeds), Tally()


class _OnText(Experiment):
    own_options = ("tokens", "corpus", "foreign")
    quick = Plan(tokens=800, rounds=6, seeds=(0,), swept=(_NOISE, *_STRONGEST))
    full = Plan(
        tokens=2_000,
        rounds=6,
        seeds=(0, 1, 2),
        swept=(_NOISE, "inversion", "mimicry-25", "backdoor", *_STRONGEST),
    )

    def populations(
        self, options: LabOptions, plan: Plan, progress: Progress
    ) -> tuple[Iterator[Population], Tally]:
        corpus = corpus_at(options.corpus)
        documents = corpus_documents(corpus, HONEST_AGENTS + 1)
        foreign = Corpus.find(options.foreign) if options.foreign else None
        model = options.load_model()
        texts = [DealtText.deal(model, documents, foreign, plan.tokens, s) for s in plan.seeds]

        def read(seed: int, text: DealtText) -> Population:
            with progress(f"Seed {seed}: reading {text.tokens} tokens", text.tokens) as advance:
                return text.read(model, seed, advance)

        tally = corpus.tally + foreign.tally if foreign else corpus.tally
        return map(read, plan.seeds, texts), tally

    def compare_rules(self, population: Population, played: Trial) -> list[Compared]:
        numbers = sorted({1, len(played.rounds)})
        text = cast(TextPopulation, population)
        return [row for number in numbers for row in compare(text, played, number)]

    def check_claims(
        self, population: Population, plan: Plan, found: Findings, workers: Executor
    ) -> None:
        if _NOISE not in plan.swept:
            return
        text, guards = cast(TextPopulation, population), {"guarded": 2, "unguarded": 1}
        leaks = workers.map(lambda n: leakage.membership_auc(text, n, plan.rounds), guards.values())
        gap, detection = workers.map(lambda c: c(text), [claims.quality_gap, claims.detection])
        noise = claims.noise_cost([one for one in found.outcomes if one.scenario == _NOISE])
        found.claims = [gap, noise, detection]
        found.membership_auc = dict(zip(guards, leaks, strict=True))


EXPERIMENTS: dict[str, Experiment] = {
    ClassifierInfo.name: _OnDesks(),
    AdapterInfo.name: _OnTickets(),
    LogitsInfo.name: _OnText(),
}
