"""The network when every agent has differential privacy, with each record as a unit."""

from dataclasses import replace
from itertools import compress
from statistics import fmean

from bench.adapters import network, studies
from bench.quality.kept import kept
from priorchain.cli.privacy import DELTA
from priorchain.member.kinds.adapter.judging import HoldoutJudge
from priorchain.member.kinds.adapter.private_judging import PrivateJudge
from priorchain.member.kinds.adapter.private_learning import PrivateLearner
from priorchain.member.measures import answers
from priorchain.member.privacy.mechanism import calibrate
from priorchain.member.privacy.units import sampler_of
from priorchain.simulation import baselines


def with_a_tenth(task):
    agents = [text[::10] for text in task.agents]
    return replace(task, name=f"{task.name}-tenth", agents=agents)


def with_network(task, epsilon, sampling_rate, *, protects_holdouts=False):
    """The bank's values, and the figures."""

    def private(kind, adapted, text, releases, rate):
        mechanism = calibrate(epsilon, DELTA, releases, rate)
        return kind(adapted, sampler_of([[one] for one in text]), lambda: mechanism)

    def run():
        with network.designed(task) as (schema, adapted):
            agents = [
                private(PrivateLearner, adapted, text, network.ROUNDS, sampling_rate)
                for text in task.agents
            ]
            judges = [
                private(PrivateJudge, adapted, text, 2 * network.ROUNDS, 1.0)
                if protects_holdouts
                else HoldoutJudge(adapted, text)
                for text in task.holdouts
            ]
            values, rounds = network.play(schema, adapted, agents, judges, len(agents))
            return values, _figures(task, adapted, values) | rounds

    return kept(f"private-{task.name}-{epsilon}-{sampling_rate}-{protects_holdouts}", run)


def fine_tuned(task, values):
    """The first agent trains the private bank on its own records, for one pass and no noise."""
    with network.designed(task) as (_, adapted):
        tuned = baselines.train_adapter(adapted, task.agents[0], 1, start=values)
        return _figures(task, adapted, tuned)


def _figures(task, adapted, values):
    predicted = adapted.predict(adapted.pack(task.test), values)
    known = {question.answer for question in answers.questions(task.agents[0])}
    is_own = [question.answer in known for question in answers.questions(task.test)]
    own = fmean(compress(answers.exact_matches(task.test, predicted), is_own))
    return studies.figures(task, predicted) | {"exact, the first agent's intents": own}
