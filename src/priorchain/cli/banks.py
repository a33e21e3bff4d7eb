"""How `eval`, `generate` and `export` name a bank."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from priorchain.cli.command import Env
from priorchain.cli.output import progress
from priorchain.member.corpus.options import TextOptions
from priorchain.member.serving.options import BankOptions
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.member.serving.loaded import LoadedBank

Name = Annotated[str | None, typer.Argument(metavar="[NAME]", help="The schema's name.")]
BankFile = Annotated[
    Path | None, typer.Option("--bank", help="An exported bank, in place of NAME and a node.")
]


def choose(
    env: Env, name: str | None, file: Path | None, options: dict[str, Any]
) -> "tuple[LoadedBank, dict[str, Any]]":
    """The bank, and the options that are for what is done with it."""
    if (name is None) == (file is None):
        raise Rejected(Reason.BAD_ARGUMENT, "give either a schema's NAME or --bank FILE")
    from priorchain.member.serving.loaded import load

    ours, others = BankOptions.split(env.with_addresses(options, "without") | {"home": env.home})
    # The same options read one's own records, and any that the command itself is given.
    reading = {name: one for name, one in others.items() if name in TextOptions.model_fields}
    return load(file or env.client, name, progress=progress, **dict(ours), **reading), others


def apart_from_reading(options: dict[str, Any]) -> dict[str, Any]:
    """For a command that reads records only for --with-own."""
    return {name: one for name, one in options.items() if name not in TextOptions.model_fields}


def describe(loaded: "LoadedBank") -> dict[str, Any]:
    return {
        "schema": loaded.bank.schema.name,
        "round": loaded.round,
        "bank_id": loaded.bank.bank.id.hex(),
        "strength": loaded.bank.strength,
    }
