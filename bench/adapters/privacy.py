"""The network when every agent has differential privacy, with each record as a unit."""

from dataclasses import replace
from itertools import compress
from statistics import fmean
from tempfile import TemporaryDirectory, mkdtemp

from bench.adapters import network, studies
from bench.quality.kept import kept
from priorchain.member.measures import answers
from priorchain.member.rounds.duties import Duties
from priorchain.simulation import baselines
from priorchain.simulation.records import corpus_of


def with_a_tenth(task):
    agents = [text[::10] for text in task.agents]
    return replace(task, name=f"{task.name}-tenth", agents=agents)


def with_network(task, epsilon, sampling_rate, *, protects_holdouts=False):
    """The bank's values, and the figures."""
    kind, model = network.designed(task)

    def duties(homes, **privacy):
        return Duties.of(kind, model, home=mkdtemp(dir=homes), **privacy)

    def run():
        as_agent = {"epsilon": epsilon, "sampling_rate": sampling_rate}
        as_validator = {"epsilon": epsilon} if protects_holdouts else {}
        with TemporaryDirectory() as homes:
            agents = [duties(homes, **as_agent).learner(corpus_of(t)) for t in task.agents]
            judges = [duties(homes, **as_validator).judge(corpus_of(t)) for t in task.holdouts]
            seated = [one.behaviour for one in agents], [one.judge for one in judges]
            values, rounds = network.play(kind, *seated, len(agents))
        return values, _figures(task, kind.on(model), values) | rounds

    return kept(f"private-{task.name}-{epsilon}-{sampling_rate}-{protects_holdouts}", run)


def fine_tuned(task, values):
    """The first agent trains the private bank on its own records, for one pass and no noise."""
    kind, model = network.designed(task)
    tuned = baselines.train_adapter(kind.on(model), task.examples(task.agents[0]), 1, start=values)
    return _figures(task, kind.on(model), tuned)


def _figures(task, adapted, values):
    predicted = adapted.predict(adapted.pack(task.test), values)
    known = {question.answer for question in answers.questions(task.examples(task.agents[0]))}
    is_own = [question.answer in known for question in answers.questions(task.test)]
    own = fmean(compress(answers.exact_matches(task.test, predicted), is_own))
    return studies.figures(task, predicted) | {"exact, the first agent's intents": own}
