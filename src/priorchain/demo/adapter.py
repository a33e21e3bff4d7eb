"""The demo of an adapter schema: each member knows where half of the support tickets go."""

import math
from itertools import chain

import torch

from priorchain.demo.task import Display, Scores, Settings, Task
from priorchain.member.batches import stream
from priorchain.member.batches.examples import Example
from priorchain.member.corpus import Pair
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.design import design_schema
from priorchain.member.kinds.adapter.hooks import LoraHooks
from priorchain.member.kinds.adapter.judging import HoldoutJudge, in_units
from priorchain.member.kinds.adapter.learning import Learner
from priorchain.member.kinds.interface import Learning
from priorchain.member.measures import answers
from priorchain.member.models.language_model import LanguageModel
from priorchain.priors import Bank
from priorchain.simulation import baselines, tickets

_VALIDATORS = 3
_PASSES = 2  # of each baseline over its records; the network makes about as many


def prepare(model: LanguageModel, name: str, settings: Settings, display: Display) -> Task:
    def read(records: list[Pair]) -> list[Example]:
        return list(stream.examples_of(model, records))

    dealt = tickets.deal(settings.agents, _VALIDATORS, settings.seed)
    display.say(
        f"Support tickets go to {tickets.TOPICS} desks. "
        f"Each member has private tickets for only {tickets.TOPICS_EACH} of them."
    )
    sample, test, members = read(dealt.sample), read(dealt.test), [*map(read, dealt.members)]
    with display.progress("Designing the schema", stream.size(sample)) as advance:
        schema, basis = design_schema(model, name, sample, on_tokens=advance)
    adapted = AdaptedModel(model, basis)

    def learning(examples: list[Example]) -> Learning:
        learner = Learner(adapted, text := stream.Stream(examples), tickets.ROUND_TOKENS)
        return Learning(learner, text.id, text.tokens, learner.is_exhausted)

    def score(bank: Bank) -> Scores:
        pooled = [*chain(*members[: settings.honest])]
        adapters = {
            "base": torch.zeros(schema.shape),
            "isolated": baselines.train_adapter(adapted, members[0], _PASSES),
            "network": in_units(bank),
            "pooled": baselines.train_adapter(adapted, pooled, _PASSES),
        }
        packs = list(adapted.pack(test))
        predicted = {who: adapted.predict(packs, values) for who, values in adapters.items()}
        # The first for each desk, whoever gets it right.
        asked = {q.answer: q for q in reversed(answers.questions(test))}.values()
        rows = [
            {"question": answers.decode(model, q.prompt), "right": answers.decode(model, q.answer)}
            for q in asked
        ]
        for who in ("base", "isolated", "network"):
            with LoraHooks(model.network, basis, adapters[who], will_change=False):
                for row, question in zip(rows, asked, strict=True):
                    row[who] = question.put_to(model)
        return Scores(
            len(predicted["base"].losses),
            {who: math.exp(one.loss()) for who, one in predicted.items()},
            {who: answers.exact_match(test, one) for who, one in predicted.items()},
            rows,
        )

    judges = [HoldoutJudge(adapted, read(holdout)) for holdout in dealt.holdouts]
    return Task(schema, basis.encode(), [*map(learning, members)], [*judges], score)
