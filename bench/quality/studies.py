"""The measurements. Each returns plain figures, and is kept once it has been made."""

import importlib.util
import math
from pathlib import Path

import torch

from bench.quality import banks, corpora, lora
from bench.quality.corpora import DOCUMENTS, NEW_CODE, NEW_DOMAIN, TOKENS, load
from bench.quality.kept import kept
from priorchain.member.kinds.logits import exports
from priorchain.member.kinds.logits.design import design_schema
from priorchain.member.kinds.logits.evaluation import suggest_strength
from priorchain.member.kinds.logits.reader import PassageReader
from priorchain.member.kinds.logits.reading import Reading
from priorchain.simulation.baselines import fit_to_convergence
from priorchain.simulation.texts import Deck

GUARDS = {"guarded": 2, "unguarded": 1}
POOLED_RATE = 0.0005  # on the tuning seed it beat 0.001, for both models


def drop(text, bank):
    return -math.expm1(-text.gains(bank)[0])


def read_texts(setting, seed):
    """A schema, and all that its participants have read."""
    model, texts = load(setting.model_id), setting.deal(seed)

    def read_all():
        schema, basis = design_schema(model, "bench", texts.sample)
        reader = PassageReader(model, schema, basis)
        readings = ([reader.read(t) for t in group] for group in (texts.holdouts, texts.agents))
        return schema, basis, reader.background(), *readings, Test(reader, texts.test)

    schema, basis, *rest = kept(f"texts-{setting.name}-{seed}", read_all)
    return PassageReader(model, schema, basis), *rest


class Test:
    """A reading, and what next-token accuracy needs besides."""

    def __init__(self, reader, passages):
        candidates, parts = torch.tensor(reader.schema.candidates), []
        for one in reader.model.read(passages):
            other = one.logits.index_fill(1, candidates, -math.inf).max(dim=1)
            reading = Reading.of([one], reader.basis, reader.schema.candidates)
            lead = other.values - one.logits[:, candidates[0]] + reading.log_probs[:, 0]
            parts.append((reading, lead, other.indices, one.targets))
        readings, *rest = zip(*parts, strict=True)
        self.reading, self.candidates = Reading.join(readings), candidates
        self.other_log_probs, self.others, self.targets = map(torch.cat, rest)
        words = reader.model.tokenizer.batch_decode(self.targets[:, None])
        self.is_visible = torch.tensor([bool(word.strip()) for word in words])

    def accuracy(self, bank):
        best = (self.reading.log_probs[:, :-1] + self.reading.features @ bank).max(dim=1)
        guesses = torch.where(
            best.values > self.other_log_probs, self.candidates[best.indices], self.others
        )
        return float((guesses == self.targets).float().mean())


def row(setting, seed, *, with_baselines):
    reader, background, holdouts, agents, test = read_texts(setting, seed)
    schema, text = reader.schema, test.reading
    found = {"accuracy": test.accuracy(torch.zeros(schema.shape))}
    if with_baselines:
        prose = reader.read(corpora.prose(reader.model, seed))
        adapter = lora.trained(setting, seed, lora.tune(setting)[0])
        tuned = PassageReader(lora.applied(reader.model, adapter), schema, reader.basis)
        own = Test(tuned, setting.deal(seed).test)
        pooled = fit_to_convergence(schema, agents, holdouts, POOLED_RATE)
        # The tokens that a majority may speak of are all that the guarded median can move.
        speakers = sum(agent.document_counts() >= GUARDS["guarded"] for agent in agents)
        (reachable,) = (2 * speakers > len(agents)).nonzero().T
        ceiling = fit_to_convergence(schema, agents, holdouts, POOLED_RATE, reachable)
        found |= {
            "lora": -math.expm1(own.reading.loss() - text.loss()),
            "lora accuracy": own.accuracy(torch.zeros(schema.shape)),
            "pooled": drop(text, pooled),
            "pooled prose": drop(prose, pooled),
            "reachable tokens": len(reachable),
            "ceiling": drop(text, ceiling),
        }
    for name, min_documents in GUARDS.items():
        bank, size = banks.network(schema, background, agents, holdouts, min_documents)
        found |= {
            name: drop(text, bank),
            f"{name} bytes": size,
            f"{name} accuracy": test.accuracy(bank),
            f"{name} visible": drop(text.rows(test.is_visible), bank),
        }
        if with_baselines:
            found[f"{name} prose"] = drop(prose, bank)
            # As a user would: `eval` on their holdout suggests the strength.
            strength = suggest_strength(tuned.read(setting.deal(seed).holdouts[0]), bank)
            both = own.reading.shifted(strength * bank)
            found[f"{name} on lora"] = -math.expm1(both.loss() - text.loss())
    return found


def scaling():
    """By the number of agents and their text. The corpus allows 50 agents 6 documents each."""
    reader, background, holdouts, _, test = read_texts(NEW_CODE, 0)
    texts = NEW_CODE.deal(0, agents=50, tokens=2 * TOKENS, documents=6).agents
    long = [reader.read(text) for text in texts]
    short = [text.rows(_place_in_document(text) < TOKENS // 6) for text in long]
    groups = {str(count): short[:count] for count in (1, 3, 10, 25, 50)}
    groups["10, with ten times the text"] = [Reading.join(long[i::10]) for i in range(10)]
    return {
        label: {"tokens": sum(map(len, group)) // len(group)}
        | {
            name: drop(
                test.reading, banks.network(reader.schema, background, group, holdouts, n)[0]
            )
            for name, n in GUARDS.items()
        }
        for label, group in groups.items()
    }


def code_bases():
    """Three agents and three validators, one of each for a code base, on the library's schema."""
    reader, background, *_ = read_texts(NEW_CODE, 0)
    decks = {name: Deck(reader.model, _source(name), 0) for name in ("sqlalchemy", "numba", "rich")}
    own, holdouts, tests = (
        [reader.read(deck.take(shares * DOCUMENTS, shares * TOKENS)) for deck in decks.values()]
        for shares in (1, 1, 2)
    )
    shared = {
        name: banks.network(reader.schema, background, own, holdouts, min_documents)[0]
        for name, min_documents in GUARDS.items()
    }

    def alone(text, holdout):
        both = (banks.network(reader.schema, background, [text], [holdout], n) for n in (1, 2))
        return max((bank for bank, _ in both), key=lambda bank: drop(holdout, bank))

    return {
        base: {"alone": drop(test, alone(text, holdout))}
        | {name: drop(test, bank) for name, bank in shared.items()}
        for base, text, holdout, test in zip(decks, own, holdouts, tests, strict=True)
    }


def logit_bias():
    """What is left of the default bank as fixed biases, fitted on one holdout."""
    found = {}
    for setting in (NEW_CODE, NEW_DOMAIN):
        reader, background, holdouts, agents, test = read_texts(setting, 0)
        nats, _ = banks.network(reader.schema, background, agents, holdouts, GUARDS["guarded"])
        fitted = exports.logit_bias(reader.schema, nats, holdouts[0], 300)
        biases = exports.as_bank(fitted, reader.schema)
        found[setting.name] = {
            "bank": drop(test.reading, nats),
            "biases": drop(test.reading, biases),
        }
    return found


def _place_in_document(text):
    sizes = text.documents.unique_consecutive(return_counts=True)[1]
    return torch.cat([torch.arange(size) for size in sizes])


def _source(package):
    files = sorted(Path(importlib.util.find_spec(package).origin).parent.rglob("*.py"))
    wanted = (file for file in files if "test" not in str(file) and file.stat().st_size >= 2_000)
    return [file.read_text() for file in wanted]
