"""Print the quality of logit schemas, in more detail than docs/adapters.md has.

It takes about two and a half hours of one core. Finished steps are kept in .bench, so it can be
resumed, and two runs can share the parts. Delete that folder after changing the code.
"""

import argparse
from statistics import mean

from bench.quality import lora, speed, studies
from bench.quality.corpora import KNOWN_CODE, NEW_CODE, NEW_DOMAIN
from bench.quality.kept import kept

SEEDS = (0, 1, 2)


def table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")
    print(flush=True)


def show_setting(setting):
    has_baselines = setting is not KNOWN_CODE
    rows = [
        kept(
            f"row-{setting.name}-{seed}",
            lambda seed=seed: studies.row(setting, seed, with_baselines=has_baselines),
        )
        for seed in SEEDS
    ]
    lines = []
    for name in rows[0]:
        values = [row[name] for row in rows]
        form = ",.0f" if name.endswith(("bytes", "tokens")) else "z.1%"
        lines.append([name, *(format(value, form) for value in (*values, mean(values)))])
    for guard in studies.GUARDS if has_baselines else ():
        for baseline in ("pooled", "lora"):
            ratio = sum(row[guard] for row in rows) / sum(row[baseline] for row in rows)
            by_seed = (f"{row[guard] / row[baseline]:.3f}" for row in rows)
            lines.append([f"{guard} ÷ {baseline}", *by_seed, f"{ratio:.3f}"])
    table([setting.name, *(f"Seed {seed}" for seed in SEEDS), "Mean"], lines)
    if has_baselines:
        losses = lora.tune(setting)[1]
        table(["LoRA", "Holdout loss"], [[r, f"{loss:.4f}"] for r, loss in losses.items()])


def show_study(study):
    found = kept(study.__name__, study)
    table(
        [study.__name__, *next(iter(found.values()))],
        [
            [label, *(f"{v:.1%}" if isinstance(v, float) else v for v in row.values())]
            for label, row in found.items()
        ],
    )


def show_speed():
    rows = [
        [f"Decoding, {s.model_id}", f"{speed.decoding(s):+.1%}"] for s in (NEW_CODE, NEW_DOMAIN)
    ]
    for name, min_documents in studies.GUARDS.items():
        rows.append([f"Scoring 100 priors, {name}", f"{speed.scoring(min_documents):.2f}"])
    table(["Cost", "Against the model's own"], rows)


PARTS = {
    "code": lambda: show_setting(NEW_CODE),
    "changelogs": lambda: show_setting(NEW_DOMAIN),
    "known": lambda: show_setting(KNOWN_CODE),
    "scaling": lambda: show_study(studies.scaling),
    "code-bases": lambda: show_study(studies.code_bases),
    "logit-bias": lambda: show_study(studies.logit_bias),
    "speed": show_speed,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    for part in parser.parse_args().only:
        PARTS[part]()
