"""How `eval`, `generate` and `export` choose a bank, and the model to put it on."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from priorchain.cli import texts
from priorchain.cli.command import Env
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.member.models.language_model import LanguageModel
    from priorchain.member.serving.portable import PortableBank

log = logging.getLogger(__name__)

Name = Annotated[str | None, typer.Argument(metavar="[NAME]", help="The schema's name.")]
BankFile = Annotated[
    Path | None, typer.Option("--bank", help="An exported bank, in place of NAME and a node.")
]
Strength = Annotated[
    float | None, typer.Option(min=0, help="Multiplies the bank; by default 1, or the file's.")
]


def choose(
    env: Env, name: str | None, file: Path | None, round: int | None, strength: float | None
) -> "PortableBank":
    if (name is None) == (file is None):
        raise Rejected(Reason.BAD_ARGUMENT, "give either a schema's NAME or --bank FILE")
    from priorchain.member.serving.portable import PortableBank

    bank = PortableBank.load(file) if file else PortableBank.fetch(env.client, str(name), round)
    if round not in (None, bank.round):
        raise Rejected(Reason.BAD_ARGUMENT, f"{file} holds round {bank.round}, not {round}")
    if not bank.bank.values.any():
        log.warning("warning: the bank is still empty at round %d", bank.round)
    return bank if strength is None else replace(bank, strength=strength)


def model_for(bank: "PortableBank", options: texts.ModelOptions) -> "LanguageModel":
    kind = bank.kind  # an unusable basis is refused before the model is fetched
    model = options.load_for(bank.schema, bank.basis_data, strict=False)
    kind.check_fits(model.network)
    return model


def describe(bank: "PortableBank") -> dict[str, Any]:
    return {
        "schema": bank.schema.name,
        "round": bank.round,
        "bank_id": bank.bank.id.hex(),
        "strength": bank.strength,
    }
