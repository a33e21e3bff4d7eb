"""The benchmark's tasks. Seeds from 100 up are for tuning, and never see the test files."""

import csv
import random
from dataclasses import dataclass, replace
from pathlib import Path

from bench.adapters import ordinary
from bench.quality.corpora import DISTILGPT2, TUNING_SEED, decks, load, python
from priorchain.member.batches.examples import Example
from priorchain.member.batches.stream import examples_of
from priorchain.member.corpus import Chat, Pair, Record, Text

SMOLLM2_CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
INTENTS, SAMPLED_INTENTS = 24, 6
VALIDATORS = 3


@dataclass(frozen=True)
class Task:
    name: str
    model_id: str
    sample: list[Record]
    agents: list[list[Record]]
    holdouts: list[list[Record]]
    test: list[Example]
    is_rare: list[bool]  # for each test example: whether only one agent has its label
    unrelated: tuple[Chat, ...] = ()
    precision: str = "float32"  # in which the members train, and the result is tested

    def model(self):
        is_usual = self.precision == "float32"
        return load(self.model_id) if is_usual else load(self.model_id, precision=self.precision)

    def examples(self, records):
        return list(examples_of(load(self.model_id), records))


def intents(folder, seed, *, agents=10, each=8):
    """As prompts and completions. Each agent has `each` of the intents."""
    name = f"intents-{seed}" if agents == 10 else f"intents-{seed}-for-{agents}"
    return _banking(name, DISTILGPT2, _as_pair, folder, seed, agents=agents, each=each)


def chats(folder, seed):
    """3 agents with 12 intents each, as chats under the model's default system prompt."""
    task = _banking(f"chats-{seed}", SMOLLM2_CHAT, _as_chat, folder, seed, agents=3, each=12)
    return replace(task, unrelated=tuple(ordinary.chats(is_tuning=seed >= TUNING_SEED)))


def code(seed):
    """Dealt as for logit schemas, with ten times the text: 800 tokens from each of 25 files."""
    model = load(DISTILGPT2)
    fitting, testing = decks(model, python(), seed)

    def take(deck, documents, tokens):
        return [Text((model.tokenizer.decode(p.tokens),)) for p in deck.take(documents, tokens)]

    test, sample = list(examples_of(model, take(testing, 32, 8_000))), take(fitting, 16, 4_000)
    holdouts = [take(fitting, 4, 512) for _ in range(VALIDATORS)]
    agents = [take(fitting, 25, 20_000) for _ in range(10)]
    return Task(f"code-{seed}", DISTILGPT2, sample, agents, holdouts, test, [])


def _as_pair(query, intent):
    return Pair(f"{query}\nTopic:", f" {intent}")


def _as_chat(query, intent):
    turns = {"user": query, "assistant": f"Topic: {intent}"}
    return Chat(tuple({"role": role, "content": text} for role, text in turns.items()), (1,))


def _banking(name, model_id, as_record, folder, seed, *, agents, each):
    chance, model = random.Random(seed), load(model_id)
    train, test = (_by_intent(Path(folder, f"{part}.csv")) for part in ("train", "test"))
    chosen = chance.sample(sorted(train), INTENTS)
    left = {intent: chance.sample(train[intent], len(train[intent])) for intent in chosen}

    def draw(intents, count):
        return [(left[intent].pop(), intent) for intent in intents for _ in range(count)]

    def read(rows):
        return [as_record(*row) for row in rows]

    owned = deal_intents(chosen, agents, each, chance)
    is_tuning = seed >= TUNING_SEED
    tested = draw(chosen, 12) if is_tuning else [(q, i) for i in chosen for q in test[i]]
    # From intents that have enough queries to spare.
    sample = draw([intent for intent in chosen if len(left[intent]) > 80][:SAMPLED_INTENTS], 16)
    holdouts = [draw(own, 32 // each + (32 % each > 0)) for own in owned[:VALIDATORS]]
    shares = [[] for _ in owned]
    for intent in chosen:
        owners = [share for share, own in zip(shares, owned, strict=True) if intent in own]
        for at, query in enumerate(left[intent]):
            owners[at % len(owners)].append((query, intent))
    is_rare = [sum(intent in own for own in owned) == 1 for _, intent in tested]
    return Task(
        name=name,
        model_id=model_id,
        sample=read(sample),
        agents=[read(share) for share in shares],
        holdouts=[read(holdout) for holdout in holdouts],
        test=list(examples_of(model, read(tested))),
        is_rare=is_rare,
    )


def _by_intent(file):
    queries = {}
    with file.open(newline="", encoding="utf-8") as rows:
        for row in csv.DictReader(rows):
            intent = row["category"].replace("_", " ").lower().rstrip("?")
            queries.setdefault(intent, []).append(row["text"].strip())
    return queries


def deal_intents(intents, agents, each, chance):
    """At random, and as evenly as can be: every intent has an owner."""
    owners = dict.fromkeys(intents, 0)
    hands = []
    for _ in range(agents):
        hands.append(sorted(chance.sample(intents, len(intents)), key=owners.get)[:each])
        for intent in hands[-1]:
            owners[intent] += 1
    return hands
