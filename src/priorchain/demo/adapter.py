"""The demo of an adapter schema: each member knows where half of the support tickets go."""

import math
from functools import partial
from itertools import chain
from typing import cast

import torch

from priorchain.demo.task import Demo, Played, Scores, Settings, Task
from priorchain.member.batches import stream
from priorchain.member.kinds.adapter.judging import in_units
from priorchain.member.kinds.adapter.kind import AdapterKind
from priorchain.member.measures import answers
from priorchain.member.models.language_model import LanguageModel
from priorchain.simulation import baselines, tickets

_VALIDATORS = 3
_PASSES = 2  # of each baseline over its records


def _deal(model: LanguageModel, settings: Settings) -> Task:
    dealt = tickets.deal(settings.agents, _VALIDATORS, settings.seed)
    story = (
        f"Support tickets go to {tickets.TOPICS} desks. "
        f"Each member has private tickets for only {tickets.TOPICS_EACH} of them."
    )
    score = partial(_score, dealt, settings.honest)
    options = {"round_tokens": tickets.ROUND_TOKENS}
    return Task(dealt.sample, dealt.members, dealt.holdouts, score, story, options)


def _score(dealt: tickets.Task, honest: int, played: Played) -> Scores:
    kind, model = cast(AdapterKind, played.duties.kind), played.duties.model
    adapted, test = kind.on(model), list(stream.examples_of(model, dealt.test))
    members = [list(stream.examples_of(model, own)) for own in dealt.members[:honest]]
    adapters = {
        "base": torch.zeros(kind.schema.shape),
        "isolated": baselines.train_adapter(adapted, members[0], _PASSES),
        "network": in_units(played.bank),
        "pooled": baselines.train_adapter(adapted, [*chain(*members)], _PASSES),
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
        with kind.attach(model.network, adapters[who], will_change=False):
            for row, question in zip(rows, asked, strict=True):
                row[who] = question.put_to(model)
    return Scores(
        test_tokens=len(predicted["base"].losses),
        perplexity={who: math.exp(one.loss()) for who, one in predicted.items()},
        exact_match={who: answers.exact_match(test, one) for who, one in predicted.items()},
        examples=rows,
    )


DEMO = Demo(agents=9, byzantine=2, rounds=24, deal=_deal)
