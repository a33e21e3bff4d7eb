"""priorchain eval"""

from bisect import bisect_left
from dataclasses import replace
from itertools import accumulate
from typing import TYPE_CHECKING, Annotated, Any

import typer

from priorchain.cli import banks, texts
from priorchain.cli.command import Env, command
from priorchain.cli.output import Report, progress
from priorchain.cli.query import Round
from priorchain.corpus import Corpus
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.model.language_model import LanguageModel
    from priorchain.model.logits.evaluation import Comparison
    from priorchain.model.logits.reader import Reader
    from priorchain.model.logits.reading import Reading

commands = typer.Typer()
_SAMPLE_SHARE = 0.3


@command(commands, "eval")
def evaluate(
    env: Env,
    text: texts.Text,
    text_options: texts.TextOptions,
    model_options: texts.ModelOptions,
    name: banks.Name = None,
    bank: banks.BankFile = None,
    round: Round = None,
    strength: banks.Strength = None,
    fit: Annotated[
        bool, typer.Option("--fit", help="Also estimate what your text would add to the bank.")
    ] = False,
    max_tokens: texts.MaxTokens = texts.DEFAULT_MAX_TOKENS,
) -> Report:
    """Measure a bank on your text. With only --model, estimate what there is to gain."""
    corpus = text_options.find(text)
    if name is None and bank is None:
        if model_options.model is None or round is not None or strength is not None:
            cause = "give a schema's NAME or --bank FILE; or --model alone, for an estimate"
            raise Rejected(Reason.BAD_ARGUMENT, cause)
        loaded = model_options.load(model_options.model)
        alone = _estimate(*_read_without_schema(loaded, corpus, max_tokens))
        return Report({**alone.document, **texts.report(corpus)}, alone.text)

    from priorchain.model.logits.evaluation import compare, suggest_strength

    chosen = banks.choose(env, name, bank, round, strength)
    reader = banks.reader_for(chosen, model_options)
    before = texts.read(reader, texts.sample(reader.model, corpus, max_tokens))
    after = before.shifted(chosen.nats)
    result = compare(before, after)
    suggested = suggest_strength(before, replace(chosen, strength=1).nats)
    found = banks.describe(chosen) | {"tokens": len(before), **_figures(result, "with_bank")}
    found |= texts.report(corpus)
    lines = [
        f"{chosen.schema.name} at round {chosen.round} and strength {chosen.strength:g}, "
        f"on {len(before)} tokens",
        _sentence(result),
        f"Suggested strength: {suggested:g}"
        + ("" if suggested else ", since it does not help here"),
    ]
    if fit:
        more = _estimate(reader, after)
        found["estimate"], lines = more.document["estimate"], [*lines, "", more.render()]
    return Report(found | {"suggested_strength": suggested}, "\n".join(lines))


def _read_without_schema(
    model: "LanguageModel", corpus: Corpus, max_tokens: int
) -> "tuple[Reader, Reading]":
    """Part of the text stands in for the public sample. This schema goes nowhere."""
    from priorchain.model.logits import design
    from priorchain.model.logits.reader import Reader
    from priorchain.simulation.estimates import MIN_TOKENS_TO_FIT

    passages = sorted(texts.sample(model, corpus, max_tokens), key=lambda p: p.document)
    *ends, tokens = accumulate(map(len, passages), initial=0)
    if tokens < 2 * MIN_TOKENS_TO_FIT:
        cause = f"the text has {tokens} tokens, and an estimate needs {2 * MIN_TOKENS_TO_FIT}"
        raise Rejected(Reason.BAD_FILE, cause)
    cut = bisect_left(ends, _SAMPLE_SHARE * tokens)
    sample, rest = passages[:cut], passages[cut:]
    total = sum(map(len, sample)) + design.general_tokens(sample)
    with progress("Designing a private schema", total) as advance:
        reader = Reader(model, *design.design_schema(model, "local", sample, on_tokens=advance))
    return reader, texts.read(reader, rest)


def _estimate(reader: "Reader", text: "Reading") -> Report:
    from priorchain.simulation import estimates

    result = estimates.with_logits(text, texts.background(reader))
    verdict = "There is nothing to gain that this text can show: the model already knows its kind."
    if result.is_worthwhile:
        verdict = "There is something to gain, and more with others who have text like yours."
    estimate = _figures(result, "with_prior") | {"worthwhile": result.is_worthwhile}
    heading = "A prior fitted on half of the text, and tested on another quarter"
    return Report(
        {"model": reader.model.id, "tokens": len(text), "estimate": estimate},
        "\n".join([heading, _sentence(result), verdict]),
    )


def _figures(result: "Comparison", label: str) -> dict[str, Any]:
    return {
        "perplexity": {"base": result.before, label: result.after},
        "drop": result.drop,
        "drop_interval": [result.low, result.high],
    }


def _sentence(result: "Comparison") -> str:
    return (
        f"Perplexity {result.before:.2f} -> {result.after:.2f}: a drop of {result.drop:.1%} "
        f"(95% interval {result.low:.1%} to {result.high:.1%})"
    )
