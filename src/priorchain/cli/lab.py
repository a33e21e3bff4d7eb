"""priorchain lab"""

import json
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from priorchain.cli import texts
from priorchain.cli.command import Env, command
from priorchain.cli.kinds import KindName
from priorchain.cli.output import Report, progress
from priorchain.member.corpus import Corpus
from priorchain_ledger import Reason, Rejected

commands = typer.Typer()


class Preset(StrEnum):
    QUICK = "quick"
    FULL = "full"


@command(commands, talks_to_node=False)
def lab(
    env: Env,
    hardware: texts.Hardware,
    kind: Annotated[KindName, typer.Option(help="Of the schema to attack.")] = KindName.LOGITS,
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
    epsilon: Annotated[
        float | None,
        typer.Option(min=0.1, max=50, help="Audit an adapter's privacy at this ε, and no more."),
    ] = None,
    canaries: Annotated[
        int | None, typer.Option(min=20, max=10_000, help="By default 1,000.")
    ] = None,
) -> Report:
    """Run seeded attacks through the real state machine, and measure what they achieve."""
    kind.refuse_unless(KindName.LOGITS, tokens=tokens, corpus=corpus, foreign=foreign)
    kind.refuse_unless(KindName.ADAPTER, epsilon=epsilon)
    if (only or rounds) if epsilon else canaries:
        cause = "--canaries is for an audit with --epsilon, and --only and --rounds are not"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    if out.exists() and any(out.iterdir()) and not force:
        raise Rejected(Reason.ALREADY_EXISTS, f"{out} is not empty: --force writes into it")
    if epsilon:
        from priorchain.lab import privacy, report

        (first, *_), loaded = seed or [0], hardware.load(model)
        audited = privacy.investigate(loaded, epsilon, canaries or 1_000, first, progress)
        about = {"version": 1, "kind": kind, "model": model, "privacy": asdict(audited)}
        return _saved(out, about, report.privacy_markdown(audited), [])

    from priorchain.lab import plots, report, study
    from priorchain.lab.adapter import TicketPopulation
    from priorchain.lab.logits import DealtText
    from priorchain.lab.populations import HONEST_AGENTS, Population
    from priorchain.lab.scenarios import SCENARIOS
    from priorchain.simulation.texts import corpus_at, corpus_documents

    if unknown := set(only or ()) - set(SCENARIOS):
        cause = f"there is no scenario {min(unknown)!r}: choose from {', '.join(SCENARIOS)}"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    is_adapter = kind == KindName.ADAPTER
    quick, full = (
        (study.QUICK_ADAPTER, study.FULL_ADAPTER) if is_adapter else (study.QUICK, study.FULL)
    )
    plan = quick if preset == Preset.QUICK else full
    plan = study.Plan(
        tokens or plan.tokens,
        rounds or plan.rounds,
        tuple(dict.fromkeys(seed or plan.seeds)),
        tuple(only or plan.scenarios),
        tuple(name for name in plan.swept if not only or name in only),
        plan.percents,
    )
    out.mkdir(parents=True, exist_ok=True)
    corpora = [] if is_adapter else [corpus_at(corpus)]
    documents = corpus_documents(corpora[0], HONEST_AGENTS + 1) if corpora else []
    other = Corpus.find([foreign]) if foreign else None
    loaded, found = hardware.load(model), study.Findings()

    def population(number: int) -> Population:
        if is_adapter:
            return TicketPopulation.deal(loaded, number)
        library = DealtText.deal(loaded, documents, other, plan.tokens, number)
        with progress(f"Seed {number}: reading {library.tokens} tokens", library.tokens) as advance:
            return library.read(loaded, number, advance)

    for number in plan.seeds:
        dealt = population(number)
        with progress(f"Seed {number}: attacking", len(plan.trials(number))) as advance:
            study.investigate(dealt, plan, found, advance)

    document = {"version": 1, "kind": kind, "model": model, "plan": asdict(plan), **asdict(found)}
    document |= texts.report(*corpora, *filter(None, [other]))
    document["failures"] = report.failures(found.outcomes)
    return _saved(out, document, report.markdown(found), plots.save(found, out))


def _saved(out: Path, document: dict[str, Any], table: str, plots: list[Path]) -> Report:
    out.mkdir(parents=True, exist_ok=True)
    (out / "results.json").write_text(json.dumps(document, indent=2), "utf-8")
    (out / "results.md").write_text(table + "\n", "utf-8")
    files = [out / "results.md", out / "results.json", *plots]
    return Report(document, f"{table}\n\nWrote {', '.join(map(str, files))}")
