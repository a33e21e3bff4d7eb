"""priorchain export"""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from priorchain.cli import banks, texts
from priorchain.cli.command import Env, command
from priorchain.cli.kinds import KindName
from priorchain.cli.output import Report, progress
from priorchain.cli.query import Round
from priorchain.disk.files import SHARED, write_durably
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.member.kinds.logits.reading import Reading
    from priorchain.member.serving.portable import PortableBank

commands = typer.Typer()


class Format(StrEnum):
    SAFETENSORS = "safetensors"
    PEFT = "peft"
    MERGED = "merged"
    GGUF = "gguf"
    LOGIT_BIAS = "logit-bias"


_FORMATS = {
    KindName.ADAPTER: (Format.SAFETENSORS, Format.PEFT, Format.MERGED, Format.GGUF),
    KindName.LOGITS: (Format.SAFETENSORS, Format.PEFT, Format.LOGIT_BIAS),
}


@command(commands)
def export(
    env: Env,
    out: Annotated[Path, typer.Option(help="The file to write; for peft and merged, a folder.")],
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
    limit: Annotated[
        int | None, typer.Option(min=1, help="For logit-bias: the most tokens; by default 300.")
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option(min=2, help="For logit-bias: how much of the text to read.")
    ] = None,
) -> Report:
    """Write a bank to a file that works without a node."""
    if out.exists() and not force:
        raise Rejected(Reason.ALREADY_EXISTS, f"{out} already exists: --force replaces it")
    if (format == Format.LOGIT_BIAS) != bool(text):
        raise Rejected(Reason.BAD_ARGUMENT, "--format logit-bias needs --text, and no other does")
    corpus = text_options.find(text or [])
    chosen = banks.choose(env, name, bank, round, strength)
    kind = KindName.of(chosen.schema)
    kind.refuse_unless(KindName.LOGITS, limit=limit, max_tokens=max_tokens)
    if format not in _FORMATS[kind]:
        cause = f"a schema of kind {kind} exports as {', '.join(_FORMATS[kind])}"
        raise Rejected(Reason.BAD_ARGUMENT, f"{cause}, and not as {format}")
    found = banks.describe(chosen) | {"format": format, "out": str(out)}
    wrote = f"Wrote round {chosen.round} of {chosen.schema.name} to {out}"
    if format != Format.LOGIT_BIAS:
        _save(chosen, format, out, model_options)
        return Report(found, wrote)

    from priorchain.member.kinds.logits.kind import LogitsKind, read, scan

    model = banks.model_for(chosen, model_options)
    passages = scan(model, corpus, max_tokens or texts.DEFAULT_MAX_TOKENS, progress)
    reading = read(LogitsKind(chosen.schema, chosen.basis_data).reader(model), passages, progress)
    biases, drop = _logit_bias(chosen, reading, limit or 300)
    write_durably(out, json.dumps(biases, indent=2).encode(), overwrite=force, mode=SHARED)
    return Report(
        found | {"tokens": len(biases), "drop": drop} | texts.report(corpus),
        f"{wrote}, as biases for {len(biases)} tokens\nA bias ignores the context. On held-out "
        f"text it drops perplexity by {drop['logit_bias']:.1%}, and the bank by {drop['bank']:.1%}",
    )


def _save(bank: "PortableBank", format: Format, out: Path, options: texts.ModelOptions) -> None:
    from priorchain.member.serving import exports

    if out.exists() and out.is_dir() != (is_folder := format in (Format.PEFT, Format.MERGED)):
        cause = f"{out} is in the way: {format} is a {'folder' if is_folder else 'file'}"
        raise Rejected(Reason.ALREADY_EXISTS, cause)
    if options.model and bank.schema.is_adapter and format != Format.MERGED:
        banks.model_for(bank, options)  # these need no model, so naming one asks for a check
    if format == Format.PEFT:
        exports.save_peft(bank, lambda: banks.model_for(bank, options).network, out)
    elif format == Format.MERGED:
        exports.save_merged(bank, banks.model_for(bank, options), out)
    elif format == Format.GGUF:
        exports.save_gguf(bank, out)
    else:
        bank.save(out, overwrite=True)


def _logit_bias(
    bank: "PortableBank", text: "Reading", limit: int
) -> tuple[dict[int, float], dict[str, Any]]:
    from priorchain.member.kinds.logits import evaluation, exports

    own, test = evaluation.deal(text, (1, 1))
    biases = exports.logit_bias(bank, own, limit)
    forms = {"bank": bank.nats, "logit_bias": exports.as_bank(biases, bank.schema)}
    return biases, {k: evaluation.compare(test, test.shifted(v)).drop for k, v in forms.items()}
