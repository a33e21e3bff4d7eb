"""priorchain export"""

from pathlib import Path
from typing import Annotated, Any

import typer

from priorchain.cli import banks
from priorchain.cli.command import Env, command
from priorchain.cli.output import Report
from priorchain.member import kinds
from priorchain.member.corpus.options import TextOptions
from priorchain.member.kinds.info import Job
from priorchain.member.serving.options import OWN_FORMAT, BankOptions, ExportOptions

commands = typer.Typer()


@command(
    commands, options=[ExportOptions, BankOptions, TextOptions, *kinds.options_for(Job.EXPORT)]
)
def export(
    env: Env,
    out: Annotated[
        Path,
        typer.Option(help="The folder to write; for safetensors, gguf and logit-bias, a file."),
    ],
    name: banks.Name = None,
    bank: banks.BankFile = None,
    **options: Any,
) -> Report:
    """Write a bank to a file that works without a node."""
    chosen, others = banks.choose(env, name, bank, options)
    if options.get("with_own"):
        others = banks.apart_from_reading(others)
    exported = chosen.export(out, **others)
    found = banks.describe(chosen) | {"format": others.get("format", OWN_FORMAT), "out": str(out)}
    found |= exported.figures | (exported.read.document() if exported.read else {})
    wrote = f"Wrote round {chosen.round} of {found['schema']} to {out}"
    return Report(found, f"{wrote}\n{exported.note}".rstrip())
