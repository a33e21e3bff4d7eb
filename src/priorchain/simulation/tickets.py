"""A made-up task that needs no data set: route a support ticket to the desk that handles it.

A desk's name says nothing of its topic, so only someone who has seen its tickets can know it.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import cast

from priorchain.member.corpus import Labelled, Pair

_TOPICS = (
    "my parcel|the delivery|my package|the shipment",
    "my invoice|the bill|my payment|the refund",
    "my password|the login|my username|my PIN",
    "the wifi|my router|the internet|the modem",
    "the printer|the toner|the ink|the copier",
    "my phone|the battery|my charger|my tablet",
    "my flight|the hotel|the train|the luggage",
    "the heating|my boiler|the radiator|the hot water",
)
_DESKS = "Amber Birch Coral Delta Ember Falcon Harbor Jade Maple Orion Pearl Raven"
_FORMS = (
    "Something is wrong with {}.",
    "I have a problem with {}.",
    "Can you check {}?",
    "Please help with {} today.",
    "{} is giving me trouble.",
    "Who do I ask about {}?",
    "Any news on {}?",
    "I am worried about {}.",
    "{} needs a look, please.",
    "Nobody has fixed {} yet.",
    "Could someone sort out {}?",
    "Still no answer about {}.",
    "What happened to {}?",
    "I called about {} earlier.",
    "{} went wrong again.",
    "Sorry, it is about {}.",
)
_ASKING = " Desk:"
_TEST_FORMS, _HOLDOUT_FORMS = 2, 2
TOPICS, TOPICS_EACH = len(_TOPICS), 4
ROUND_TOKENS = 96  # a member's --round-tokens: these tickets are short and much alike


@dataclass(frozen=True)
class Task:
    sample: list[Pair]  # public, with a quarter of the desks
    members: list[list[Pair]]
    holdouts: list[list[Pair]]  # each has one member's desks
    test: list[Pair]  # every desk, in wordings that nobody else has


def deal(members: int, validators: int, seed: int, most_each: int | None = 64) -> Task:
    """Each member has half of the topics, and any three in a row have all between them."""
    chance = random.Random(seed)
    things = [topic.split("|") for topic in chance.sample(_TOPICS, TOPICS)]
    desks, forms = chance.sample(_DESKS.split(), TOPICS), chance.sample(_FORMS, len(_FORMS))
    tested, held, seen = (
        forms[:_TEST_FORMS],
        forms[_TEST_FORMS : _TEST_FORMS + _HOLDOUT_FORMS],
        forms[_TEST_FORMS + _HOLDOUT_FORMS :],
    )

    def tickets(topics: Sequence[int], wordings: Sequence[str]) -> list[Pair]:
        found = [
            Pair(prompt(form.format(thing)), f" {desks[topic]}")
            for topic in topics
            for form, thing in product(wordings, things[topic])
        ]
        return chance.sample(found, len(found))

    def topics_of(member: int) -> list[int]:
        return [(3 * member + at) % TOPICS for at in range(TOPICS_EACH)]

    return Task(
        sample=tickets(range(TOPICS // 4), seen)[:64],
        members=[tickets(topics_of(member), seen)[:most_each] for member in range(members)],
        holdouts=[tickets(topics_of(member), held)[:12] for member in range(validators)],
        test=tickets(range(TOPICS), tested),
    )


@dataclass(frozen=True)
class LabelledTask:
    labels: list[str]
    members: list[list[Labelled]]
    test: list[Labelled]


def deal_labelled(members: int, seed: int) -> LabelledTask:
    """For a classifier. Each member has more tickets, to outweigh its noise."""
    task = as_labelled(deal(members, 0, seed, most_each=None))
    labels = sorted({one.completion for one in task.test})
    return LabelledTask(
        labels, cast(list[list[Labelled]], task.members), cast(list[Labelled], task.test)
    )


def as_labelled(task: Task) -> Task:
    def labelled(tickets: list[Pair]) -> list[Pair]:
        return [
            Labelled(one.prompt.removesuffix(_ASKING), one.completion.strip()) for one in tickets
        ]

    members, holdouts = ([*map(labelled, each)] for each in (task.members, task.holdouts))
    return Task(labelled(task.sample), members, holdouts, labelled(task.test))


def prompt(ticket: str) -> str:
    return f"{ticket[0].upper()}{ticket[1:]}{_ASKING}"
