"""What `eval --alone` and `eval --by-member` add to its report."""

from typing import TYPE_CHECKING

from priorchain.cli.output import Report, table

if TYPE_CHECKING:
    from priorchain.member.serving.accounts import Alone, MemberEffect

_MOST_SHOWN, _LONGEST_SHOWN = 40, 60  # answers, and characters of each


def with_accounts(
    report: Report, alone: "Alone | None", members: "list[MemberEffect] | None"
) -> Report:
    found, blocks = dict(report.document), [report.render()]
    if alone:
        found["alone"] = {
            "accuracy": alone.alone.accuracy,
            "loss": alone.alone.loss,
            "bank_loss": alone.bank.loss,
            "by_answer": [vars(score) for score in alone.by_answer],
        }
        for shares in {"accuracy", "exact_match"} & found.keys():
            found[shares] = found[shares] | {"alone": alone.alone.accuracy}
        blocks.append(_alone_in_words(alone))
    if members is not None:
        found["members"] = [vars(member) for member in members]
        rows = [{"member": member.name, "gain": f"{member.gain:+z.3f}"} for member in members]
        blocks.append(
            "How much each member lowered the loss on these records, in nats. If they show a "
            f"wrong answer, the first taught it:\n{table(rows)}"
        )
    return Report(found, "\n\n".join(blocks))


def _alone_in_words(result: "Alone") -> str:
    alone, bank, scores = result.alone, result.bank, result.by_answer
    if alone.accuracy is None:
        return f"Loss: {alone.loss:.3f} nats a token alone -> {bank.loss:.3f} with the bank"
    rows = [
        {
            "answer": one.answer[:_LONGEST_SHOWN],
            "records": one.records,
            "alone": f"{one.alone:.0%}",
            "bank": f"{one.bank:.0%}",
        }
        for one in scores[:_MOST_SHOWN]
    ]
    lines = [f"Right: {alone.accuracy:.1%} alone -> {bank.accuracy:.1%} with the bank", table(rows)]
    if worse := sum(score.bank < score.alone for score in scores):
        lines.append(
            f"On {worse} of {len(scores)} answers you would do better alone. --with-own fits the "
            "bank further to your records."
        )
    return "\n".join(lines)
