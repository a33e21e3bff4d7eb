"""priorchain export"""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from priorchain.cli import banks, texts
from priorchain.cli.command import Env, command
from priorchain.cli.output import Report
from priorchain.cli.query import Round
from priorchain.disk.files import SHARED, write_durably
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.model.logits.reading import Reading
    from priorchain.model.portable import PortableBank

commands = typer.Typer()


class Format(StrEnum):
    SAFETENSORS = "safetensors"
    PEFT = "peft"
    LOGIT_BIAS = "logit-bias"


@command(commands)
def export(
    env: Env,
    out: Annotated[Path, typer.Option(help="The file to write; for peft, a folder.")],
    text_options: texts.TextOptions,
    model_options: texts.ModelOptions,
    name: banks.Name = None,
    format: Format = Format.SAFETENSORS,
    bank: banks.BankFile = None,
    round: Round = None,
    strength: banks.Strength = None,
    force: Annotated[bool, typer.Option("--force", help="Replace what is there.")] = False,
    text: Annotated[
        list[Path] | None, typer.Option(help="For logit-bias: text to fit it and measure it on.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="For logit-bias: the most tokens.")] = 300,
    max_tokens: texts.MaxTokens = texts.DEFAULT_MAX_TOKENS,
) -> Report:
    """Write a bank to a file that works without a node."""
    if out.exists() and not force:
        raise Rejected(Reason.ALREADY_EXISTS, f"{out} already exists: --force replaces it")
    if (format == Format.LOGIT_BIAS) != bool(text):
        raise Rejected(Reason.BAD_ARGUMENT, "--format logit-bias needs --text, and no other does")
    corpus = text_options.find(text or [])
    chosen = banks.choose(env, name, bank, round, strength)
    found = banks.describe(chosen) | {"format": format, "out": str(out)}
    wrote = f"Wrote round {chosen.round} of {chosen.schema.name} to {out}"
    if format == Format.SAFETENSORS:
        chosen.save(out, overwrite=force)
        return Report(found, wrote)

    from priorchain.model.logits.exports import save_adapter

    reader = banks.reader_for(chosen, model_options)
    if format == Format.PEFT:
        save_adapter(chosen, reader.model.network, out, overwrite=force)
        return Report(found, wrote)
    reading = texts.read(reader, texts.sample(reader.model, corpus, max_tokens))
    biases, drop = _logit_bias(chosen, reading, limit)
    write_durably(out, json.dumps(biases, indent=2).encode(), overwrite=force, mode=SHARED)
    return Report(
        found | {"tokens": len(biases), "drop": drop} | texts.report(corpus),
        f"{wrote}, as biases for {len(biases)} tokens\nA bias ignores the context. On held-out "
        f"text it drops perplexity by {drop['logit_bias']:.1%}, and the bank by {drop['bank']:.1%}",
    )


def _logit_bias(
    bank: "PortableBank", text: "Reading", limit: int
) -> tuple[dict[int, float], dict[str, Any]]:
    from priorchain.model.logits import evaluation, exports

    own, test = evaluation.deal(text, (1, 1))
    biases = exports.logit_bias(bank, own, limit)
    forms = {"bank": bank.nats, "logit_bias": exports.as_bank(biases, bank.schema)}
    return biases, {k: evaluation.compare(test, test.shifted(v)).drop for k, v in forms.items()}
