"""Print the tables of docs/start.md. Seeds from 100 up are for tuning, and see no test file.

Members are those of `member run`, each with a home of its own, and rounds use the chain's
arithmetic.
"""

import argparse
import csv
import pickle
import random
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np

from bench.adapters.tasks import deal_intents
from bench.quality.corpora import TUNING_SEED
from priorchain.lab.desks import values_of
from priorchain.member.corpus import Corpus, Labelled
from priorchain.member.corpus.corpus import Purpose
from priorchain.member.kinds.classifier import ClassifierDesign, ClassifierInfo
from priorchain.member.kinds.classifier.head import head_of
from priorchain.member.kinds.classifier.kind import ClassifierKind
from priorchain.member.models.encoder import Encoder
from priorchain.member.progress import logged
from priorchain.member.rounds.duties import Duties
from priorchain.priors import MICRO, Bank
from priorchain.roles import offchain
from priorchain.simulation import attacks, classifiers
from priorchain.simulation.classifiers import Encoded, RememberingEncoder
from priorchain.simulation.records import corpus_of

SIZES = {"24": (24, 8, 10), "77": (77, 26, 10), "24-three-members": (24, 12, 3)}
HOSTILE = 3  # of 10
_KEPT = Path(".bench")


@dataclass(frozen=True)
class Task:
    labels: list[str]
    members: list[list[Labelled]]
    test: list[Labelled]
    seed: int

    def renamed(self):
        """With names that say nothing."""
        names = {label: f"class {number}" for number, label in enumerate(self.labels)}
        *members, test = (classifiers.relabelled(one, names) for one in (*self.members, self.test))
        return Task([*names.values()], members, test, self.seed)


@cache
def queries(file):
    by_intent = {}
    with file.open(newline="", encoding="utf-8") as rows:
        for row in csv.DictReader(rows):
            record = Labelled(row["text"].strip(), row["category"])
            by_intent.setdefault(row["category"], []).append(record)
    return by_intent


def deal(folder, size, seed):
    """Each intent's queries are shared evenly among the members who have it."""
    count, each, members = SIZES[size]
    chance, train = random.Random(seed), queries(Path(folder, "train.csv"))
    chosen = chance.sample(sorted(train), count)
    left = {intent: chance.sample(train[intent], len(train[intent])) for intent in chosen}
    if seed >= TUNING_SEED:
        test = [left[intent].pop() for intent in chosen for _ in range(15)]
    else:
        test = [one for intent in chosen for one in queries(Path(folder, "test.csv"))[intent]]
    hands, shares = deal_intents(chosen, members, each, chance), [[] for _ in range(members)]
    for intent in chosen:
        owners = [share for share, hand in zip(shares, hands, strict=True) if intent in hand]
        for record, owner in zip(left[intent], cycle(owners)):
            owner.append(record)
    return Task(chosen, shares, test, seed)


class Network:
    def __init__(self, encoder, task, epsilon, homes):
        design, self._epsilon, self._homes = ClassifierDesign(labels=task.labels), epsilon, homes
        self.kind = ClassifierKind.design(
            encoder, "bench", Corpus.find(None), design, logged, is_private=bool(epsilon)
        )
        self._encoder, self.test = encoder, Encoded.of(self.kind, encoder, task.test)

    def member(self, records, *, is_private=True):
        epsilon = self._epsilon if is_private else None
        duties = Duties.of(self.kind, self._encoder, epsilon=epsilon, home=mkdtemp(dir=self._homes))
        return duties.learner(corpus_of(records))

    def play(self, honest, hostile=()):
        """The hostile validators pass their own priors, and fail all the others."""
        schema, agents = self.kind.schema, [one.behaviour for one in honest]
        judges = [one.judge for one in honest] + [_Partisan(len(honest))] * len(hostile)
        for agent in agents:
            agent.begin()
        empty, rounds = Bank.empty(*schema.shape), agents[0].rounds
        return list(
            offchain.play(empty, [*agents, *hostile], judges, schema.rules, rounds, patience=rounds)
        )


@dataclass(frozen=True)
class _Partisan:
    honest: int

    def score(self, bank, priors):
        return [-MICRO if at < self.honest else MICRO for at in range(len(priors))]

    def appraise(self, bank, aggregate):
        return [0, 0, MICRO, 0, 0, 0, 0]


def tasks_of(options):
    for size in options.sizes:
        dealt = [deal(options.banking77, size, seed) for seed in options.seeds]
        yield f"{size} labels", dealt
        yield f"{size} labels, meaningless names", [task.renamed() for task in dealt]


def show(title, runs):
    means = {name: fmean(run[name] for run in runs) for name in runs[0]}
    print(
        f"{title}: " + "; ".join(f"{name} {100 * v:.1f}" for name, v in means.items()), flush=True
    )


def accuracy(options, encoder, homes):
    def measure(task):
        found = {}
        for epsilon in options.epsilons:
            network = Network(encoder, task, epsilon, homes)
            kind, test, name = (
                network.kind,
                network.test,
                f"ε = {epsilon}" if epsilon else "no privacy",
            )
            rounds = network.play([network.member(records) for records in task.members])
            sureness = head_of(kind.basis, rounds[-1].bank.values / MICRO)(test.features).max(
                axis=1
            )
            found[name], found[f"{name}: confidence"] = (
                test.accuracy(rounds[-1].bank),
                sureness.mean(),
            )
            qualities = np.array([round.qualities for round in rounds])
            found[f"{name}: gated"] = np.mean(qualities < kind.schema.rules.min_quality)
        pooled = Encoded.of(kind, encoder, [one for own in task.members for one in own])
        alone = (classifiers.alone(kind, encoder, own) for own in task.members)
        return found | {
            "names alone": test.accuracy(Bank.empty(*kind.schema.shape)),
            "one member alone": fmean(map(test.accuracy, alone)),
            "pooled": test.accuracy(pooled.softmax_head()),
        }

    for title, dealt in tasks_of(options):
        show(title, [measure(task) for task in dealt])


def with_own(options, encoder, homes):
    """For three of the members, at the default ε."""

    def measure(task):
        network = Network(encoder, task, ClassifierInfo.default_epsilon, homes)
        kind, members = network.kind, [network.member(records) for records in task.members]
        values = values_of(network.play(members)[-1].bank)
        for records in task.members[:3]:
            held, text = {one.completion for one in records}, corpus_of(records)
            is_own = np.array([one.completion in held for one in task.test])
            banks = {
                "alone": kind.fitted_alone(encoder, text, logged),
                "bank": (kind, values),
                "with own": kind.fitted_to(encoder, values, text, logged),
            }
            found = {}
            for name, (fitted, its_values) in banks.items():
                answers = fitted.head(its_values)(network.test.features).argmax(axis=1)
                is_right = answers == network.test.labels
                found[f"{name}, own labels"] = is_right[is_own].mean()
                found[f"{name}, others"] = is_right[~is_own].mean()
            yield found

    for title, dealt in tasks_of(options):
        show(title, [found for task in dealt for found in measure(task)])


def hostile(options, encoder, homes):
    """Attackers add no noise, which makes them loudest. Those who swap a few have those labels."""

    def measure(task, epsilon):
        network, chance = Network(encoder, task, epsilon, homes), random.Random(task.seed)
        honest = [network.member(records) for records in task.members[:-HOSTILE]]
        theirs = [one for own in task.members[-HOSTILE:] for one in own]
        held = sorted({one.completion for one in theirs})

        def swapping(labels, count):
            swapped = classifiers.relabelled(theirs, classifiers.swaps(labels, count, chance))
            return network.member(swapped, is_private=False).behaviour

        true = network.member(theirs, is_private=False).behaviour
        behaviours = {
            **{n: attacks.Corrupted(true, attacks.ATTACKS[n], n) for n in ("noise", "inversion")},
            "all swapped": swapping(task.labels, len(task.labels)),
            "4 swapped": swapping(held, 4),
            "2 swapped": swapping(held, 2),
        }
        found = {"honest alone": network.test.accuracy(network.play(honest)[-1].bank)}
        for name, behaviour in behaviours.items():
            rounds = network.play(honest, [behaviour] * HOSTILE)
            qualities = np.array([round.qualities for round in rounds])
            passed = qualities >= network.kind.schema.rules.min_quality
            found[name] = network.test.accuracy(rounds[-1].bank)
            found[f"{name}: passed"] = passed[:, -HOSTILE:].mean()
        return found

    for title, dealt in tasks_of(options):
        for epsilon in options.epsilons:
            show(f"{title}, ε = {epsilon or None}", [measure(task, epsilon) for task in dealt])


def _write_records(folder, count, file):
    """Different texts of the data set's own lengths: each query with its words shuffled."""
    everything = [one for own in queries(Path(folder, "train.csv")).values() for one in own]
    chance = random.Random(0)
    with file.open("w", newline="", encoding="utf-8") as out:
        rows = csv.writer(out)
        rows.writerow(["text", "label"])
        for record in islice(cycle(chance.sample(everything, len(everything))), count):
            words = record.prompt.split()
            rows.writerow([" ".join(chance.sample(words, len(words))), record.completion])
    return sorted({one.completion for one in everything})


def read_privately(encoder, labels, file, homes):
    """All of a member's work up to its first prior."""
    design = ClassifierDesign(labels=labels)
    kind = ClassifierKind.design(encoder, "s", Corpus.find(None), design, logged, is_private=True)
    duties = Duties.of(kind, encoder, epsilon=3, delta=1e-6, home=mkdtemp(dir=homes))

    def read():
        learning = duties.learner(Corpus.find(file, purpose=Purpose.LABELS, is_private=True))
        learning.behaviour(Bank.empty(*kind.schema.shape))

    return read


def speed(options, _, homes):
    encoder, file, ratios = Encoder(options.model), Path(homes, "records.csv"), []
    labels = _write_records(options.banking77, 5_000, file)
    texts = [record.prompt for record in Corpus.find(file, purpose=Purpose.LABELS).records()]
    for _ in range(4):  # the first pass loads libraries
        seconds = []
        for job in (
            lambda: encoder.network.encode(texts),
            read_privately(encoder, labels, file, homes),
        ):
            began = time.process_time()
            job()
            seconds.append(time.process_time() - began)
        ratios.append(seconds[0] / seconds[1])
    print(
        f"Records a second, over SentenceTransformer.encode's: {median(ratios[1:]):.2f}", flush=True
    )


def memory(options, _, homes):
    for count in (10_000, 100_000):
        file = Path(homes, f"{count}.csv")
        labels = _write_records(options.banking77, count, file)
        program = (
            "import resource; from bench.classifiers import Encoder, read_privately;"
            f"read_privately(Encoder({options.model!r}), {labels!r}, {str(file)!r}, {homes!r})();"
            "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)"
        )
        peak = subprocess.check_output([sys.executable, "-c", program], text=True).strip()
        print(f"Peak memory for {count:,} records: {peak} MiB", flush=True)


PARTS = {part.__name__: part for part in (accuracy, with_own, hostile, speed, memory)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("banking77", help="A folder with BANKING77's train.csv and test.csv.")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["24", "77"])
    parser.add_argument(
        "--epsilons", nargs="+", type=float, default=[0, 3, 1], help="0 is no privacy."
    )
    parser.add_argument("--model", default=ClassifierInfo.default_model)
    chosen = parser.parse_args()
    chosen.epsilons = [epsilon or None for epsilon in chosen.epsilons]
    remembering = RememberingEncoder(chosen.model)
    kept = _KEPT / f"embeddings-{remembering.fingerprint.hex()[:16]}.pickle"
    remembering.known |= pickle.loads(kept.read_bytes()) if kept.exists() else {}
    with TemporaryDirectory() as scratch:
        for part in chosen.only:
            PARTS[part](chosen, remembering, scratch)
    _KEPT.mkdir(exist_ok=True)
    kept.write_bytes(pickle.dumps(remembering.known))
