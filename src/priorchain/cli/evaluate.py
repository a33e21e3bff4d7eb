"""priorchain eval"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from priorchain.cli import banks, documents, label_reports
from priorchain.cli.account_reports import with_accounts
from priorchain.cli.command import Env, Text, command
from priorchain.cli.output import Report, fields, progress
from priorchain.member import kinds
from priorchain.member.serving.estimation import Estimate, LabelEstimate, estimate
from priorchain.member.serving.options import BankOptions, EvaluationOptions
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.member.measures.measurement import Answers
    from priorchain.member.serving.loaded import Evaluation

commands = typer.Typer()
_LONGEST_SHOWN = 200  # characters
_FOR_A_BANK = {
    "round",
    "strength",
    "verify",
    "genesis",
    "trust",
    "without",
    "with_own",
    "alone",
    "by_member",
}


@command(commands, "eval", options=[EvaluationOptions, BankOptions])
def evaluate(
    env: Env, text: Text, name: banks.Name = None, bank: banks.BankFile = None, **options: Any
) -> Report:
    """Measure a bank on your text. With no schema, estimate what there is to gain."""
    if name is None and bank is None:
        return _without_a_bank(text, options)
    chosen, others = banks.choose(env, name, bank, options)
    result = chosen.evaluate(text, **others)
    found = banks.describe(chosen) | result.read.document()
    from priorchain.member.serving.classification import LabelEvaluation

    if isinstance(result, LabelEvaluation):
        report = label_reports.evaluation(found, result)
    else:
        report = _of_language(found, result)
    return with_accounts(report, result.alone, result.members)


def _of_language(found: dict[str, Any], result: "Evaluation") -> Report:
    found |= documents.comparison(result.loss, "with_bank")
    found |= {"tokens": result.tokens, "suggested_strength": result.suggested_strength}
    lines = [
        f"{found['schema']} at round {found['round']} and strength {found['strength']:g}, "
        f"on {result.tokens} tokens",
        str(result.loss),
        f"Suggested strength: {result.suggested_strength:g}"
        + ("" if result.suggested_strength else ", since it does not help here"),
    ]
    if answers := result.answers:
        found["exact_match"] = {"base": answers.before, "bank": answers.after}
        found["examples"] = [vars(example) for example in answers.examples]
        lines.insert(2, _matches(answers))
        lines += [f"\n{fields(_shortened(example))}" for example in found["examples"]]
    if result.estimate:
        found["estimate"] = _figures(result.estimate)
        lines += ["", _in_words(result.estimate)]
    return Report(found, "\n".join(lines))


def _without_a_bank(text: list[Path], options: dict[str, Any]) -> Report:
    if options.keys() & _FOR_A_BANK:
        cause = (
            "give a schema's NAME or --bank FILE, or for an estimate leave out the bank's options"
        )
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    # An estimate always fits, and shows no answers.
    wanted = {name: value for name, value in options.items() if name not in ("fit", "examples")}
    result = estimate(text, progress=progress, **wanted)
    if isinstance(result, LabelEstimate):
        return label_reports.estimate(result)
    found = {"model": result.model, "kind": result.kind, "tokens": result.tokens}
    return Report(
        found | {"estimate": _figures(result)} | result.read.document(), _in_words(result)
    )


def _figures(result: Estimate) -> dict[str, Any]:
    found = documents.comparison(result.loss, "with_prior")
    found["worthwhile"] = result.loss.is_worthwhile
    if answers := result.answers:
        found["exact_match"] = {"base": answers.before, "with_prior": answers.after}
    if plan := result.plan:
        found |= {"epsilon": plan.epsilon, "delta": plan.delta, "members": result.members}
    return found


def _in_words(result: Estimate) -> str:
    what = kinds.named(result.kind).fitted
    method = f"{what} fitted on half of the text, and tested on another quarter"
    verdict = "There is nothing to gain that this text can show: the model already knows its kind."
    if result.loss.is_worthwhile:
        verdict = "There is something to gain, and more with others who have text like yours."
    if plan := result.plan:
        method += f", with the noise of ε = {plan.epsilon:g} for {result.members} such members"
        if not result.loss.is_worthwhile:
            verdict = (
                "There are too few records for that to pay: it takes more records or members, or "
                "a larger ε. Run this without --epsilon to see what there is to gain at most."
            )
        verdict += " Nothing was spent, and these figures are not private."
    matches = [_matches(result.answers)] if result.answers else []
    return "\n".join([method, str(result.loss), *matches, verdict])


def _matches(answers: "Answers") -> str:
    return f"Exact match {answers.before:.1%} -> {answers.after:.1%}, on {answers.count} answers"


def _shortened(example: dict[str, str]) -> dict[str, str]:
    """A prompt's end is its question, and an answer's start says most."""
    shown = {name: text[:_LONGEST_SHOWN] for name, text in example.items()}
    return shown | {"prompt": example["prompt"][-_LONGEST_SHOWN:]}
