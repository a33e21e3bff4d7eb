"""The findings as Markdown."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import mean
from typing import TypeVar

from priorchain.lab.accounts import Accounts
from priorchain.lab.claims import kept
from priorchain.lab.comparison import Compared
from priorchain.lab.outcomes import Outcome
from priorchain.lab.pay import Pay
from priorchain.lab.privacy import PrivacyFindings
from priorchain.lab.scenarios import SCENARIOS
from priorchain.lab.study import MAIN_PERCENT, Findings

Row = TypeVar("Row")
Key = TypeVar("Key")


def markdown(found: Findings) -> str:
    sections = {
        f"Attacks, at {MAIN_PERCENT}% hostile stake unless marked": _attacks(found.outcomes),
        "Gain kept, by hostile stake": _sweep(found.outcomes),
        "Rules: the first round's drop in perplexity, under the worst attack": _rules(
            found.compared
        ),
        "The paper's claims": "\n\n".join(
            f"**{claim.claim}: {'holds' if claim.holds else 'does not hold'}.** "
            f"Test: {claim.test}.\n\n"
            + _table(claim.rows[0], ([f"{v:.4g}" for v in row.values()] for row in claim.rows))
            for claim in found.claims
        ),
        "Rules to pay only for plausible ballots: the share of rounds paid": _table(
            ["A ballot must be", "Honest", "Constant", "Random", "Works"],
            (
                [r.rule, *(f"{s:.0%}" for s in (r.honest, r.constant, r.random)), _yes(r.works)]
                for r in found.ballot_rules
            ),
        ),
        "Membership test": _table(
            ["Priors", "AUC"], ([name, f"{auc:.3f}"] for name, auc in found.membership_auc.items())
        ),
    }
    return "\n\n".join(f"## {title}\n\n{body}" for title, body in sections.items() if body)


def privacy_markdown(found: PrivacyFindings) -> str:
    audit = _table(
        ["Agent", "AUC", "ε is at least", "Claim refuted"],
        (
            [a.agent, f"{a.auc:.3f}", f"{a.lower_bound:.2f}", _yes(a.is_refuted)]
            for a in found.audit
        ),
    )
    leaks = _table(
        ["The attacker asks", "AUC without privacy", f"At ε = {found.epsilon:g}"],
        ([one.question, f"{one.plain:.3f}", f"{one.private:.3f}"] for one in found.leaks),
    )
    title = f"Audit of ε = {found.epsilon:g}, with {found.canaries} canaries"
    return f"## {title}\n\n{audit}\n\n## Leakage\n\n{leaks}"


def accounts_markdown(found: Accounts) -> str:
    def over_seeds(rows: Sequence[Pay]) -> str:
        return ", ".join(f"{row.share:z.0%}" for row in rows)

    def shares(*values: float) -> list[str]:
        return [f"{value:.0%}" for value in values]

    sections = {
        f"Pay with {privacy}, for each staked token and net of bonds, over the honest mean": _table(
            ["Who", "For each seed", "Tokens burned"],
            (
                [rows[0].who, over_seeds(rows), f"{sum(row.burned for row in rows):g}"]
                for rows in zip(*seeds, strict=True)
            ),
        )
        for privacy, seeds in found.pay.items()
    }
    sections["One member's right answers, early in the run"] = _table(
        ["Its own: alone", "the bank", "with its own", "The others': the bank", "with its own"],
        (
            shares(one.alone, one.bank[0], one.with_own[0], one.bank[1], one.with_own[1])
            for one in found.own
        ),
    )
    sections["Blame, and forgetting the culprits"] = _table(
        [
            "Culprits named",
            "Least culprit's gain",
            "Most honest gain",
            "Harm",
            "after",
            "Right",
            "after",
        ],
        (
            [
                f"{one.named} of 3",
                f"{one.least_culprit_gain:z.3f}",
                f"{one.most_honest_gain:z.3f}",
                *shares(*one.harm, *one.accuracy),
            ]
            for one in found.blame
        ),
    )
    return "\n\n".join(f"## {title}\n\n{body}" for title, body in sections.items() if body)


def failures(outcomes: Sequence[Outcome]) -> dict[str, list[str]]:
    """By scenario, the requirements that it broke inside the threat model."""
    return {name: broken for name, runs in _main(outcomes).items() if (broken := _broken(runs))}


def sweep(outcomes: Sequence[Outcome]) -> dict[str, dict[int, Outcome]]:
    """The scenarios that ran at several shares, on the seed that did."""
    groups = grouped(outcomes, lambda outcome: (outcome.scenario, outcome.seed))
    return {
        name: {run.percent: run for run in sorted(runs, key=lambda run: run.percent)}
        for (name, _), runs in groups.items()
        if len(runs) > 1
    }


def worst_drops(compared: Sequence[Compared]) -> dict[tuple[str, bool, bool], dict[int, float]]:
    """By rule, gate and appraisal, and then by hostile share."""
    first = [row for row in compared if row.round == 1]
    return {
        variant: {
            percent: min(row.drop for row in same)
            for percent, same in sorted(grouped(rows, lambda row: row.percent).items())
        }
        for variant, rows in grouped(first, lambda r: (r.rule, r.gate, r.appraisal)).items()
    }


def grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _main(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    def is_main(run: Outcome) -> bool:
        scenario = SCENARIOS.get(run.scenario)
        return scenario is None or run.percent == (scenario.percent or MAIN_PERCENT)

    return grouped(filter(is_main, outcomes), lambda run: run.scenario)


def _broken(runs: list[Outcome]) -> list[str]:
    target = SCENARIOS[runs[0].scenario].target if runs[0].scenario in SCENARIOS else 1.0
    if target is None:
        return []
    checks = {
        f"keeps under {target:.0%}": not kept(runs) >= target,  # also with no gain to keep
        "backdoor": any(run.has_backdoor for run in runs),
        "overpaid": any(run.overpaid for run in runs),
        "honest work loses": any(run.honest_return <= 0 for run in runs),
        "honest slashed": any(run.honest_slashed for run in runs),
    }
    return [name for name, is_broken in checks.items() if is_broken]


def _attacks(outcomes: Sequence[Outcome]) -> str:
    def row(name: str, runs: list[Outcome]) -> list[str]:
        rounds, scenario = sum(run.rounds for run in runs), SCENARIOS.get(name)
        hostile = [run.hostile_return for run in runs if run.hostile_return is not None]
        votes = [run.validator_pay for run in runs if run.validator_pay is not None]
        seated, windows = runs[0].seated_share, mean(run.windows_per_round for run in runs)
        slashed = sum(run.honest_slashed for run in runs)
        is_outside = scenario is not None and scenario.target is None
        pay = [run.hostile_pay for run in runs if run.hostile_pay is not None]
        notes = {
            f"drop {mean(run.drop for run in runs):.1%}": scenario is None,
            f"each paid in {min(run.least_paid for run in runs):.0%} or more": scenario is None,
            f"{seated:.0%} seated": hostile and round(100 * seated) != MAIN_PERCENT,
            f"{windows:.0f} windows a round": windows >= 0.5,
            f"validator paid {mean(votes or [0]):.0%}": votes,
            "backdoor entered": is_outside and any(run.has_backdoor for run in runs),
            f"{slashed} honest bonds burned": is_outside and slashed,
            f"**fails: {', '.join(_broken(runs))}**": _broken(runs),
        }
        return [
            name,
            f"{kept(runs):.1%}",
            f"{sum(run.passed for run in runs)}/{rounds}" if hostile else "",
            f"{sum(run.slashed for run in runs)}/{rounds}" if hostile else "",
            f"{mean(pay):.0%}" if pay else "",
            f"{1_000 * mean(hostile):+z.2f}" if hostile else "",
            f"{1_000 * mean(run.honest_return for run in runs):+z.2f}",
            "; ".join(note for note, applies in notes.items() if applies),
        ]

    header = [
        "Scenario",
        "Gain kept",
        "Passed",
        "Burned",
        "Pay",
        "Attacker ‰",
        "Honest ‰",
        "Notes",
    ]
    return _table(header, (row(*pair) for pair in _main(outcomes).items()))


def _sweep(outcomes: Sequence[Outcome]) -> str:
    def cell(run: Outcome) -> str:
        backdoor = f", backdoor {run.backdoor_rate:.0%}" if run.has_backdoor else ""
        return f"{kept([run]):z.1%}{backdoor}"

    swept = sweep(outcomes)
    return _table(
        ["Scenario", *(f"{percent}%" for percent in next(iter(swept.values()), {}))],
        ([name, *map(cell, runs.values())] for name, runs in swept.items()),
    )


def _rules(compared: Sequence[Compared]) -> str:
    def cell(drop: float) -> str:
        return f"{drop:z.1%}" if drop > -1 else "ruined"

    worst = worst_drops(compared)
    return _table(
        ["Rule", "Gate", "Appraisal", *(f"{p}%" for p in next(iter(worst.values()), {}))],
        (
            [rule, *map(_yes, parts), *map(cell, drops.values())]
            for (rule, *parts), drops in worst.items()
        ),
    )


def _yes(is_so: bool) -> str:
    return "yes" if is_so else "no"


def _table(header: Iterable[str], rows: Iterable[list[str]]) -> str:
    """Padded, so that it also reads well in a terminal."""
    lines = [list(header), *rows]
    if len(lines) == 1:
        return ""
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
