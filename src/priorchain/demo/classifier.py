"""The demo of a classifier: each member knows where half of the support tickets go."""

import random
from functools import partial
from typing import cast

from priorchain.demo.task import Demo, Played, Scores, Settings, Task
from priorchain.member.corpus import Labelled
from priorchain.member.kinds.classifier import ClassifierInfo
from priorchain.member.kinds.classifier.kind import ClassifierKind
from priorchain.member.models.encoder import Encoder
from priorchain.priors import Bank
from priorchain.simulation import classifiers, tickets
from priorchain.simulation.classifiers import Encoded

_SWAPPED = "swapped labels"
_ATTACKS = ("noise", "inversion", _SWAPPED)


def _deal(model: Encoder, settings: Settings) -> Task:
    dealt = tickets.deal_labelled(settings.agents, settings.seed)
    swapped = classifiers.swaps(dealt.labels, len(dealt.labels), random.Random(settings.seed))
    agents = [
        classifiers.relabelled(own, swapped) if settings.behaviour_of(at) == _SWAPPED else own
        for at, own in enumerate(dealt.members)
    ]
    story = (
        f"Support tickets go to {tickets.TOPICS} desks, whose names say nothing. Each member has "
        f"{len(agents[0])} private tickets, for only {tickets.TOPICS_EACH} of them."
    )
    return Task(
        sample=[],
        agents=agents,
        holdouts=[],
        score=partial(_score, dealt, settings.honest),
        story=story,
        design_options={"labels": dealt.labels},
    )


def _score(dealt: tickets.LabelledTask, honest: int, played: Played) -> Scores:
    kind, encoder = cast(ClassifierKind, played.duties.kind), cast(Encoder, played.duties.model)
    pooled: list[Labelled] = [one for own in dealt.members[:honest] for one in own]
    heads = {
        "base": Bank.empty(*kind.schema.shape),
        "isolated": classifiers.alone(kind, encoder, dealt.members[0]),
        "network": played.bank,
        "pooled": Encoded.of(kind, encoder, pooled).softmax_head(),
    }
    test = Encoded.of(kind, encoder, dealt.test)
    chosen = {who: test.chosen(head) for who, head in heads.items()}  # type: ignore[arg-type]
    # The first for each desk, whoever gets it right.
    shown = {one.completion: at for at, one in reversed(list(enumerate(dealt.test)))}.values()
    return Scores(
        accuracy={who: float((labels == test.labels).mean()) for who, labels in chosen.items()},
        examples=[
            {"question": dealt.test[at].prompt, "right": dealt.test[at].completion}
            | {who: kind.labels[chosen[who][at]] for who in ("base", "isolated", "network")}
            for at in shown
        ],
    )


DEMO = Demo(
    agents=10,
    byzantine=3,
    rounds=1,
    deal=_deal,
    attacks=_ATTACKS,
    epsilon=ClassifierInfo.default_epsilon,
)
