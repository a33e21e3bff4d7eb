"""A page for a lawyer or a security reviewer: what left this home, and what that can reveal."""

import html
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby

from priorchain.disk.files import write_durably
from priorchain.disk.home import expanded, home_folder
from priorchain.member.privacy import publications
from priorchain.member.privacy.publications import NO_PRIVACY, UNKNOWN, Publication
from priorchain.member.privacy.spent import SpentBudget, privacy_spent
from priorchain_ledger import Reason, Rejected

_TITLE = "What Priorchain published from this home"
_UNCOVERED = {
    NO_PRIVACY: "NOT COVERED: no privacy",
    UNKNOWN: "NOT COVERED: not listed by this home",
}
_WHAT_LEFT = (
    "No record left this machine. What left were priors and ballots, each signed with the "
    "account's key. A prior is one bit for each number of a shared model: the direction in which "
    "the records would move it. A classifier's prior encodes the mean of each label's records. "
    "A ballot is a score for each other member's prior, or a vote on "
    "their sum. Everyone who can query the chain, and every node's operator, can keep them for "
    "good. They cannot be withdrawn."
)
_GUARANTEE = (
    "The guarantee is (ε, δ) differential privacy. Add one unit to the records, or take one out: "
    "whatever is published under a budget, in all its rounds together, is at most e^ε times as "
    "likely one way as the other, plus δ. That holds even if all other members and nodes work "
    "together. It comes from random noise that is added on this machine. A smaller ε is stronger."
)
_LIMITS = (
    "What many units have in common. The model is meant to learn that, and can show which labels "
    "or phrases occur often. Someone with k records, each a unit, has only about k times ε.",
    "Anything that is marked NOT COVERED above, and other programs or homes that read the same "
    "records. A record that was edited, or read in another layout, counts as a new one.",
    "The sample from which a schema was designed. It must be public text.",
    "Who took part: names, stakes, pay, and when each prior was sent. A turn takes longer the more "
    "text it reads. Whether a member was started at all, and with which settings, is also public.",
    "What is printed or kept on this machine, such as logs and the results of `eval`.",
    "Erasure. A record that is deleted is no longer read, but what was published stays.",
)


@dataclass(frozen=True)
class _Section:
    heading: str
    paragraphs: Sequence[str] = ()
    table: Sequence[Sequence[object]] = ()  # its first row is the header
    points: Sequence[str] = ()


def write_privacy_statement(
    out: str | os.PathLike[str], home: str | os.PathLike[str] | None = None, *, force: bool = False
) -> None:
    """As `priorchain privacy --out`: HTML if the name ends in .html, and otherwise Markdown."""
    file, folder = expanded(out), home_folder(home)
    if file.exists() and not force:
        raise Rejected(Reason.ALREADY_EXISTS, f"{file} already exists: --force replaces it")
    sections = list(_sections(privacy_spent(folder), publications.listed(folder)))
    render = _as_html if file.suffix.lower() in (".html", ".htm") else _as_markdown
    write_durably(file, render(sections).encode(errors="backslashreplace"), overwrite=force)


def _sections(budgets: list[SpentBudget], published: list[Publication]) -> Iterator[_Section]:
    written = (
        f"Written on {datetime.now(UTC):%Y-%m-%d at %H:%M} UTC, from this home's own list. "
        "The last table lets anyone check that list against the chain."
    )
    yield _Section("Summary", [_verdict(budgets, published), written])
    yield _Section("What was published, and where", [_WHAT_LEFT], _by_place(published))
    used = [one for one in budgets if one.releases]
    if used:
        header = ["Budget", "Unit that is protected", "ε spent", "ε allowed", "δ", "Releases"]
        rows = [
            [b.name, b.whom, f"{b.spent:.2f}", f"{b.epsilon:g}", f"{b.delta:g}", b.releases]
            for b in used
        ]
        apart = ["No unit is under two budgets, so their ε do not add up."] * (len(used) > 1)
        yield _Section("The privacy that was spent", apart, [header, *rows])
        yield _Section("What that means", [_GUARANTEE], points=[b.in_practice for b in used])
    yield _Section("What the guarantee does not cover", points=_LIMITS)
    if sent := [one for one in published if one.sha256]:
        check = (
            "Each was listed just before it was sent. A prior's SHA-256 is its id on the chain, "
            "which `priorchain query round SCHEMA --round N --verify` shows."
        )
        header = ["Time", "Schema", "Round", "What", "Bytes", "SHA-256"]
        rows = [[p.time, p.schema, p.round, _what(p), p.bytes, p.sha256] for p in sent]
        yield _Section("Every publication", [check], [header, *rows])


def _verdict(budgets: list[SpentBudget], published: list[Publication]) -> str:
    uncovered = sum(not one.is_covered for one in published)
    unlisted, used = sum(b.unlisted for b in budgets), [b for b in budgets if b.releases]
    if not (published or used):
        return "This home has no record of having published anything."
    parts = [f"This home lists {len(published)} priors and ballots."]
    if used:
        worst = f"ε = {max(b.spent for b in used):.2f} and δ = {max(b.delta for b in used):g}"
        covered = len(published) - uncovered
        parts.append(f"{covered} are covered by differential privacy, at no more than {worst}.")
    if uncovered:
        parts.append(
            f"{uncovered} are NOT COVERED. Assume that anyone who has one of the records behind "
            "those can tell that it was used."
        )
    if unlisted:
        parts.append(f"That ε also counts {unlisted} releases from before the list was kept.")
    return " ".join(parts)


def _by_place(published: list[Publication]) -> list[list[object]]:
    def place(one: Publication) -> tuple[str, str, str, bool, str]:
        return one.chain, one.schema, one.account, not one.is_prior, one.cover

    rows: list[list[object]] = []
    for (chain, schema, account, _, cover), group in groupby(sorted(published, key=place), place):
        own = list(group)
        rounds = f"{min(one.round for one in own)} to {max(one.round for one in own)}"
        covered = _UNCOVERED.get(cover, f"The budget {cover}")
        rows.append([chain, schema, account, f"{_what(own[0])}s: {len(own)}", rounds, covered])
    return [["Chain", "Schema", "Account", "What", "Rounds", "Covered by"], *rows] if rows else []


def _what(one: Publication) -> str:
    return "Prior" if one.is_prior else "Ballot"


def _as_markdown(sections: list[_Section]) -> str:
    def text(value: object) -> str:
        """A field's name is the user's, and a chain's id is a node's."""
        return re.sub(r"[\\*_<>\[\]|&]", r"\\\g<0>", " ".join(str(value).split()))

    blocks = [f"# {_TITLE}"]
    for section in sections:
        lines = [f"| {' | '.join(map(text, row))} |" for row in section.table]
        lines[1:1] = ["|---" * len(row) + "|" for row in section.table[:1]]
        points = [f"- {text(point)}" for point in section.points]
        blocks += [f"## {section.heading}", *map(text, section.paragraphs)]
        blocks += ["\n".join(part) for part in (lines, points) if part]
    return "\n\n".join(blocks) + "\n"


def _as_html(sections: list[_Section]) -> str:
    def each(tag: str, values: Sequence[object]) -> str:
        return "".join(f"<{tag}>{html.escape(str(value))}</{tag}>" for value in values)

    style = (
        "body{font:16px/1.5 sans-serif;max-width:60em;margin:2em auto;padding:0 1em}"
        "table{border-collapse:collapse;font-size:14px}"
        "td,th{border:1px solid #999;padding:.2em .5em;text-align:left;overflow-wrap:anywhere}"
    )
    parts = ['<!doctype html><html lang="en"><meta charset="utf-8">', f"<style>{style}</style>"]
    parts += [each("title", [_TITLE]), each("h1", [_TITLE])]
    for section in sections:
        rows = (f"<tr>{each('td' if n else 'th', row)}</tr>" for n, row in enumerate(section.table))
        parts += [each("h2", [section.heading]), each("p", section.paragraphs)]
        parts += [f"<table>{''.join(rows)}</table>"] * bool(section.table)
        parts += [f"<ul>{each('li', section.points)}</ul>"] * bool(section.points)
    return "\n".join(parts) + "\n"
