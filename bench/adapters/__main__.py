"""Print the tables of docs/adapters.md.

All of it takes many hours of one core. Finished steps are kept in .bench, so it can be resumed, and
two runs can share the parts. Delete that folder after changing the code.
"""

import argparse
from dataclasses import replace
from functools import partial

from bench.adapters import gap, network, privacy, speed, studies, tasks
from bench.quality.corpora import TUNING_SEED
from bench.quality.kept import kept
from priorchain.simulation.attacks import ATTACKS

_SHARES = ("exact", "drop", "loss on", "share")


def show(title, found):
    def cell(name, value):
        return format(
            value, ".1%" if name.startswith(_SHARES) else "," if isinstance(value, int) else ".3f"
        )

    print(f"{title}: " + "; ".join(f"{n} {cell(n, v)}" for n, v in found.items()), flush=True)


def compare(deal, options, seeds, *, rivals):
    for seed in options.seeds or seeds:
        task, tuning = deal(seed), deal(TUNING_SEED)
        base = studies.with_nothing(task)
        rows = {"network": partial(studies.with_network, task)}
        for rival in rivals:
            rows[rival] = partial(studies.with_rival, rival, task, tuning, options.rate)
        for name, measure in rows.items():
            if not options.rows or name in options.rows:
                show(f"{task.name}, {name}", studies.perplexity_drop(measure(), base))


def intents(options):
    rivals = ("sample", "alone", "pooled", "averaging")
    compare(partial(tasks.intents, options.banking77), options, (0, 1, 2), rivals=rivals)


def chats(options):
    rivals = ("sample", "alone", "pooled")
    compare(partial(tasks.chats, options.banking77), options, (0,), rivals=rivals)


def code(options):
    compare(tasks.code, options, (0,), rivals=("alone", "pooled"))


def hostile(options):
    for seed in options.seeds or (0,):
        task = tasks.intents(options.banking77, seed)
        honest = len(task.agents) - network.HOSTILE
        show(f"{task.name}, {honest} honest agents", studies.with_network(task, honest=honest))
        attacked = studies.with_network(task, honest=honest, attack_names=tuple(ATTACKS))
        show(f"{task.name}, with {', '.join(ATTACKS)}", attacked)


def private(options):
    rows = {"8": (8, {}), "3": (3, {}), "three-members": (8, {"agents": 3, "each": 12})}
    flags = ["--sampling-rate", options.sampling_rate] if options.sampling_rate else []
    for seed in options.seeds or (0,):
        for name in options.rows or rows:
            epsilon, members = rows[name]
            task = tasks.intents(options.banking77, seed, **members)
            show(f"{task.name}, ε = {epsilon}", privacy.with_members(task, epsilon, *flags))


def costs(options):
    task = tasks.intents(options.banking77, TUNING_SEED)
    kind, model = network.designed(task)
    show("Records a second", speed.training(kind, model, task.agents[0][: speed.RECORDS]))
    holdout = [one for each in task.holdouts for one in each]
    show("Passes over the holdout", {"scoring 100 priors": speed.scoring(kind, model, holdout)})


def precisions(options):
    for seed in options.seeds or (0,):
        task = tasks.intents(options.banking77, seed)
        for name in options.rows or ("float32", "bfloat16", "nf4"):
            show(f"{task.name}, {name}", studies.with_network(replace(task, precision=name)))


def causes(options):
    for name, measure in gap.Study().rows().items():
        show(name, {"loss": kept(f"gap-{name}", measure)})


PARTS = {
    part.__name__: part
    for part in (intents, chats, code, causes, hostile, private, precisions, costs)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("banking77", help="A folder with BANKING77's train.csv and test.csv.")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument(
        "--seeds", nargs="+", type=int, help=f"{TUNING_SEED} and up are for tuning."
    )
    parser.add_argument("--rows", nargs="+", help="Such as network, or pooled; by default all.")
    parser.add_argument(
        "--rate", type=float, help="The baselines' learning rate; by default it is searched for."
    )
    parser.add_argument("--sampling-rate", help="For private members, in place of their default.")
    chosen = parser.parse_args()
    for name in chosen.only:
        PARTS[name](chosen)
