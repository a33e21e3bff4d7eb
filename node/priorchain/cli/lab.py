"""priorchain lab"""

import json
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from priorchain.cli import texts
from priorchain.cli.command import Env, command
from priorchain.cli.output import Report, progress
from priorchain.corpus import Corpus
from priorchain_ledger import Reason, Rejected

commands = typer.Typer()


class Preset(StrEnum):
    QUICK = "quick"
    FULL = "full"


@command(commands, talks_to_node=False)
def lab(
    env: Env,
    hardware: texts.Hardware,
    preset: Preset = Preset.QUICK,
    out: Annotated[Path, typer.Option(help="A folder for the table, JSON and plots.")] = Path(
        "lab"
    ),
    force: Annotated[bool, typer.Option("--force", help="Replace earlier results.")] = False,
    only: Annotated[
        list[str] | None, typer.Option(help="Run just this scenario. May be repeated.")
    ] = None,
    seed: Annotated[list[int] | None, typer.Option(min=0, help="May be repeated.")] = None,
    rounds: Annotated[int | None, typer.Option(min=1, max=100)] = None,
    tokens: Annotated[int | None, typer.Option(min=300, help="For each participant.")] = None,
    corpus: Annotated[
        Path | None, typer.Option(help="A folder of text; by default Python's standard library.")
    ] = None,
    foreign: Annotated[
        Path | None, typer.Option(help="Text from another domain, for the honest stranger.")
    ] = None,
    model: Annotated[str, typer.Option(help="A Hugging Face model id.")] = "distilbert/distilgpt2",
) -> Report:
    """Run seeded attacks through the real state machine, and measure what they achieve."""
    if out.exists() and any(out.iterdir()) and not force:
        raise Rejected(Reason.ALREADY_EXISTS, f"{out} is not empty: --force writes into it")

    from priorchain.lab import plots, report, study
    from priorchain.lab.world import HONEST_AGENTS, Library
    from priorchain.simulation.texts import corpus_documents

    plan = study.QUICK if preset == Preset.QUICK else study.FULL
    if unknown := set(only or ()) - set(plan.scenarios):
        cause = f"there is no scenario {min(unknown)!r}: choose from {', '.join(plan.scenarios)}"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    plan = study.Plan(
        tokens or plan.tokens,
        rounds or plan.rounds,
        tuple(dict.fromkeys(seed or plan.seeds)),
        tuple(only or plan.scenarios),
        tuple(name for name in plan.swept if not only or name in only),
    )
    out.mkdir(parents=True, exist_ok=True)
    documents = corpus_documents(corpus, HONEST_AGENTS + 1)
    other = Corpus.find([foreign]) if foreign else None
    loaded, found = hardware.load(model), study.Findings()
    for number in plan.seeds:
        library = Library.deal(loaded, documents, other, plan.tokens, number)
        with progress(f"Seed {number}: reading {library.tokens} tokens", library.tokens) as advance:
            world = library.read(loaded, number, advance)
        with progress(f"Seed {number}: attacking", len(plan.trials(number))) as advance:
            study.investigate(world, plan, found, advance)

    document = {"version": 1, "model": model, "plan": asdict(plan), **asdict(found)}
    document["failures"] = report.failures(found.outcomes)
    table = report.markdown(found)
    (out / "results.json").write_text(json.dumps(document, indent=2), "utf-8")
    (out / "results.md").write_text(table + "\n", "utf-8")
    files = [out / "results.md", out / "results.json", *plots.save(found, out)]
    return Report(document, f"{table}\n\nWrote {', '.join(map(str, files))}")
