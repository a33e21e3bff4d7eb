"""What `eval` prints for a classifier."""

from typing import TYPE_CHECKING, Any

from priorchain.cli.output import Report, table
from priorchain.member.serving.estimation import LabelEstimate

if TYPE_CHECKING:
    from priorchain.member.serving.classification import LabelEvaluation


def evaluation(about: dict[str, Any], result: "LabelEvaluation") -> Report:
    found: dict[str, Any] = about | {
        "records": result.records,
        "accuracy": {"base": result.base, "bank": result.bank},
        "confidence": result.confidence,
        "labels": [vars(score) for score in result.labels],
        "confusions": [vars(confusion) for confusion in result.confusions],
    }
    rows = [
        row | {"precision": _share(row["precision"]), "recall": _share(row["recall"])}
        for row in found["labels"]
    ]
    blocks = [
        f"{about['schema']} at round {about['round']}, on {result.records} records\n"
        f"Right: {result.base:.1%} by the labels' names alone -> {result.bank:.1%} with the bank, "
        f"at a mean confidence of {result.confidence:.0%}",
        table(rows),
    ]
    if result.confusions:
        blocks.append(f"The commonest confusions:\n{table(found['confusions'])}")
    if result.estimate:
        estimated = estimate(result.estimate)
        found["estimate"] = estimated.document["estimate"]
        blocks.append(estimated.render())
    return Report(found, "\n\n".join(blocks))


def estimate(result: LabelEstimate) -> Report:
    cost, plan = result.cost, result.plan
    figures = {
        "accuracy": {"base": cost.base, "with_prior": cost.private, "no_privacy": cost.no_privacy},
        "worthwhile": cost.private > cost.base,
        "tested": cost.tested,
        "epsilon": plan.epsilon,
        "delta": plan.delta,
        "members": result.members,
    }
    rows = {
        "the labels' names alone": cost.base,
        f"at ε = {plan.epsilon:g}, with {result.members} such members": cost.private,
        "with no noise": cost.no_privacy,
    }
    verdict = (
        f"Privacy would cost about {max(100 * (cost.no_privacy - cost.private), 0):.0f} points."
    )
    if result.members == 1:
        verdict += " It costs less with more members who have the same labels: see --members."
    lines = [
        f"A classifier of {cost.labels} labels on {cost.records} records, of which {cost.tested} "
        "were kept apart to test it",
        table([{"": name, "right": _share(share)} for name, share in rows.items()]),
        f"{verdict} Nothing was spent, and these figures are not private.",
    ]
    found = {"model": result.model, "kind": result.kind, "records": cost.records}
    return Report(found | {"estimate": figures} | result.read.document(), "\n".join(lines))


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"
