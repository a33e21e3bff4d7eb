"""priorchain eval"""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from priorchain.cli import banks, texts
from priorchain.cli.command import Env, command
from priorchain.cli.kinds import KindName
from priorchain.cli.output import Report, fields, progress
from priorchain.cli.privacy import Guarantee
from priorchain.cli.query import Round
from priorchain.member.corpus import Corpus, Text
from priorchain.member.privacy.budgets import Plan
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.member.measures.comparison import Comparison
    from priorchain.member.measures.measurement import Answers
    from priorchain.member.models.language_model import LanguageModel
    from priorchain.member.serving.portable import PortableBank

commands = typer.Typer()
_LONGEST_SHOWN = 200  # characters


@command(commands, "eval")
def evaluate(
    env: Env,
    text: texts.Text,
    text_options: texts.TextOptions,
    model_options: texts.ModelOptions,
    guarantee: Guarantee,
    name: banks.Name = None,
    bank: banks.BankFile = None,
    round: Round = None,
    strength: banks.Strength = None,
    fit: Annotated[
        bool, typer.Option("--fit", help="Also estimate what your text would add to the bank.")
    ] = False,
    kind: Annotated[
        KindName | None,
        typer.Option(help="To estimate with --model alone; by default adapter, if it has answers."),
    ] = None,
    examples: Annotated[int, typer.Option(min=0, max=100, help="How many answers to show.")] = 3,
    max_tokens: texts.MaxTokens = texts.DEFAULT_MAX_TOKENS,
    members: Annotated[
        int | None,
        typer.Option(min=1, max=256, help="With --epsilon: how many have as much; by default 1."),
    ] = None,
) -> Report:
    """Measure a bank on your text. With only --model, estimate what there is to gain."""
    plan = guarantee.plan()
    if members and not plan:
        raise Rejected(Reason.BAD_ARGUMENT, "--members is for an estimate with --epsilon")
    corpus = text_options.find(text, guarantee.privacy_unit)
    estimate = partial(_estimate, corpus, max_tokens, plan, members or 1)
    if name is None and bank is None:
        if model_options.model is None or round is not None or strength is not None:
            cause = "give a schema's NAME or --bank FILE; or --model alone, for an estimate"
            raise Rejected(Reason.BAD_ARGUMENT, cause)
        has_answers = not isinstance(next(corpus.records(), Text(())), Text)
        kind = kind or (KindName.ADAPTER if has_answers or plan else KindName.LOGITS)
        guarantee.check(is_adapter=kind == KindName.ADAPTER)
        alone = estimate(model_options.load(model_options.model), None, kind)
        return Report({**alone.document, **texts.report(corpus)}, alone.text)

    from priorchain.member.measures.measurement import measure

    chosen = banks.choose(env, name, bank, round, strength)
    if kind not in (None, actual := KindName.of(chosen.schema)):
        raise Rejected(Reason.BAD_ARGUMENT, f"the kind of {chosen.schema.name} is {actual}")
    guarantee.check(is_adapter=actual == KindName.ADAPTER)
    model = banks.model_for(chosen, model_options)
    result = measure(model, chosen, corpus, max_tokens, examples, progress)
    found = banks.describe(chosen) | texts.report(corpus) | _figures(result.loss, "with_bank")
    found |= {"tokens": result.tokens, "suggested_strength": result.suggested_strength}
    lines = [
        f"{chosen.schema.name} at round {chosen.round} and strength {chosen.strength:g}, "
        f"on {result.tokens} tokens",
        _sentence(result.loss),
        f"Suggested strength: {result.suggested_strength:g}"
        + ("" if result.suggested_strength else ", since it does not help here"),
    ]
    if answers := result.answers:
        found["exact_match"] = {"base": answers.before, "bank": answers.after}
        found["examples"] = [vars(example) for example in answers.examples]
        lines.insert(2, _matches(answers))
        lines += [f"\n{fields(_shortened(example))}" for example in found["examples"]]
    if fit or plan:
        more = estimate(model, chosen, actual)
        found["estimate"], lines = more.document["estimate"], [*lines, "", more.render()]
    return Report(found, "\n".join(lines))


def _estimate(
    corpus: Corpus,
    max_tokens: int,
    plan: Plan | None,
    members: int,
    model: "LanguageModel",
    bank: "PortableBank | None",
    kind: KindName,
) -> Report:
    from priorchain.simulation import estimates

    if kind == KindName.ADAPTER:
        privately = estimates.PrivacySetting(plan, members) if plan else None
        result = estimates.for_adapter(model, bank, corpus, max_tokens, progress, privately)
    else:
        result = estimates.for_logits(model, bank, corpus, max_tokens, progress)
    estimate = _figures(result.loss, "with_prior") | {"worthwhile": result.loss.is_worthwhile}
    what = "An adapter" if kind == KindName.ADAPTER else "A prior"
    lines = [f"{what} fitted on half of the text, and tested on another quarter"]
    lines.append(_sentence(result.loss))
    if answers := result.answers:
        estimate["exact_match"] = {"base": answers.before, "with_prior": answers.after}
        lines.append(_matches(answers))
    verdict = "There is nothing to gain that this text can show: the model already knows its kind."
    if result.loss.is_worthwhile:
        verdict = "There is something to gain, and more with others who have text like yours."
    if plan:
        estimate |= {"epsilon": plan.epsilon, "delta": plan.delta, "members": members}
        lines[0] += f", with the noise of ε = {plan.epsilon:g} for {members} such members"
        if not result.loss.is_worthwhile:
            verdict = (
                "There are too few records for that to pay: it takes more records or members, or "
                "a larger ε. Run this without --epsilon to see what there is to gain at most."
            )
        verdict += " Nothing was spent, and these figures are not private."
    found = {"model": model.id, "kind": kind, "tokens": result.tokens, "estimate": estimate}
    return Report(found, "\n".join([*lines, verdict]))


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


def _matches(answers: "Answers") -> str:
    return f"Exact match {answers.before:.1%} -> {answers.after:.1%}, on {answers.count} answers"


def _shortened(example: dict[str, str]) -> dict[str, str]:
    """A prompt's end is its question, and an answer's start says most."""
    shown = {name: text[:_LONGEST_SHOWN] for name, text in example.items()}
    return shown | {"prompt": example["prompt"][-_LONGEST_SHOWN:]}
