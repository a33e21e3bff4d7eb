"""The lab, from its options to a folder of results."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from priorchain.lab import accounts, plots, report, study
from priorchain.lab.experiments import EXPERIMENTS
from priorchain.lab.options import LabOptions
from priorchain.lab.scenarios import SCENARIOS
from priorchain.member.progress import Progress
from priorchain.simulation.choosing import choose
from priorchain_ledger import Reason, Rejected

_CANARIES = 1_000


@dataclass(frozen=True)
class Results:
    document: dict[str, Any]
    markdown: str
    files: list[Path]


def run(options: LabOptions, progress: Progress) -> Results:
    experiment = choose(EXPERIMENTS, options)
    _check(options)
    about = {"version": 1, "kind": options.kind, "model": options.model_id}
    if options.epsilon:
        (seed, *_), count = options.seed or [0], options.canaries or _CANARIES
        model = options.load_model()
        audited = experiment.audit(model, options.epsilon, count, seed, progress)
        document = about | {"privacy": asdict(audited)}
        return _saved(options.out, document, report.privacy_markdown(audited), [])

    if options.accounts:
        seeds = tuple(options.seed or ((0, 1, 2) if options.preset == "full" else (0,)))
        studies, model = tuple(options.only or accounts.STUDIES), options.load_model()
        studied = accounts.investigate(
            options.kind, model, studies, seeds, options.rounds, progress
        )
        document = about | {"accounts": asdict(studied)}
        return _saved(options.out, document, report.accounts_markdown(studied), [])
    plan, found = _plan(experiment, options), study.Findings()
    options.out.mkdir(parents=True, exist_ok=True)
    populations, read = experiment.populations(options, plan, progress)
    read.warn()
    for population in populations:
        trials = len(plan.trials(population.seed))
        with progress(f"Seed {population.seed}: attacking", trials) as advance:
            study.investigate(experiment, population, plan, found, advance)
    document = about | {"plan": asdict(plan), **asdict(found), **read.document()}
    document["failures"] = report.failures(found.outcomes)
    return _saved(options.out, document, report.markdown(found), plots.save(found, options.out))


def _check(options: LabOptions) -> None:
    if (options.only or options.rounds) if options.epsilon else options.canaries:
        cause = "--canaries is for an audit with --epsilon, and --only and --rounds are not"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    if min(options.seed or [0]) < 0:
        raise Rejected(Reason.BAD_ARGUMENT, "--seed cannot be below 0")
    if options.accounts and options.epsilon:
        raise Rejected(Reason.BAD_ARGUMENT, "give --accounts or --epsilon, not both")
    known = accounts.STUDIES if options.accounts else tuple(SCENARIOS)
    if unknown := set(options.only or ()) - set(known):
        cause = f"there is no scenario {min(unknown)!r}: choose from {', '.join(known)}"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    if options.out.exists() and any(options.out.iterdir()) and not options.force:
        raise Rejected(Reason.ALREADY_EXISTS, f"{options.out} is not empty: --force writes into it")


def _plan(experiment: study.Experiment, options: LabOptions) -> study.Plan:
    preset = experiment.quick if options.preset == "quick" else experiment.full
    return study.Plan(
        tokens=options.tokens or preset.tokens,
        rounds=options.rounds or preset.rounds,
        seeds=tuple(dict.fromkeys(options.seed or preset.seeds)),
        scenarios=tuple(options.only or preset.scenarios),
        swept=tuple(name for name in preset.swept if not options.only or name in options.only),
        percents=preset.percents,
    )


def _saved(out: Path, document: dict[str, Any], markdown: str, drawn: list[Path]) -> Results:
    out.mkdir(parents=True, exist_ok=True)
    (out / "results.json").write_text(json.dumps(document, indent=2), "utf-8")
    (out / "results.md").write_text(markdown + "\n", "utf-8")
    return Results(document, markdown, [out / "results.md", out / "results.json", *drawn])
