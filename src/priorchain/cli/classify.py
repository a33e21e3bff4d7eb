"""priorchain classify"""

import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from priorchain.cli import banks
from priorchain.cli.command import TEXT_HELP, Env, command
from priorchain.cli.output import Report, table
from priorchain.member.corpus.options import TextOptions
from priorchain.member.serving.options import BankOptions
from priorchain_ledger import Reason, Rejected

commands = typer.Typer()

_LONGEST_SHOWN = 70  # characters


@command(commands, options=[TextOptions, BankOptions])
def classify(
    env: Env,
    name: banks.Name = None,
    bank: banks.BankFile = None,
    text: Annotated[list[Path] | None, typer.Option(help=TEXT_HELP)] = None,
    prompt: Annotated[
        list[str] | None, typer.Option(help="One text, in place of --text. May be repeated.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write a CSV file of texts, labels and confidences.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace what is there.")] = False,
    **options: Any,
) -> Report:
    """Give each record its likeliest label, with a confidence."""
    if bool(text) == bool(prompt):
        raise Rejected(Reason.BAD_ARGUMENT, "give either --text PATH or --prompt TEXT")
    chosen, others = banks.choose(env, name, bank, options)
    found = banks.describe(chosen)
    if out:
        count = chosen.classify_to(out, text or prompt, force=force, **others)
        return Report(found | {"out": str(out), "records": count}, f"Wrote {count} rows to {out}")
    rows, labels = [], []
    for own, label in chosen.classified(text or prompt, **others):
        labels.append(label)
        start = textwrap.shorten(own[: 4 * _LONGEST_SHOWN], _LONGEST_SHOWN, placeholder="…")
        rows.append(
            {"label": label, "confidence": label and f"{label.confidence:.0%}", "text": start}
        )
    found |= {"labels": labels, "confidences": [one and round(one.confidence, 6) for one in labels]}
    return Report(found, table(rows))
