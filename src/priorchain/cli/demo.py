"""priorchain demo"""

import os
import shlex
import shutil
import sys
import textwrap
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from priorchain import v1 as pb
from priorchain.cli.command import Env, command
from priorchain.cli.devnet import explorer_lines, node_documents
from priorchain.cli.output import Report, members_hushed, progress, table
from priorchain.cli.query import round_summary
from priorchain.demo.options import DemoOptions
from priorchain.disk.home import home_folder
from priorchain.member import kinds
from priorchain_ledger import Amount

if TYPE_CHECKING:
    from priorchain.demo.participants import Member
    from priorchain.demo.runner import Result
    from priorchain.priors import Prior

commands = typer.Typer()

_LABELS = {
    "base": "the model",
    "isolated": "an honest agent alone",
    "network": "the network",
    "pooled": "honest agents' raw text, pooled",
}


@command(commands, talks_to_node=False, options=[DemoOptions])
def demo(
    env: Env,
    keep: Annotated[
        bool, typer.Option("--keep", help="Use the home's devnet, and leave it up.")
    ] = False,
    **options: Any,
) -> Report:
    """Run the whole protocol on a local network, and measure what it gains."""
    from priorchain.demo import runner
    from priorchain.demo.participants import by_account

    chosen = DemoOptions.of(options)
    with members_hushed():
        result = runner.run(
            chosen,
            _Terminal(env, shows_gain=not kinds.named(chosen.kind).releases_once),
            keep_in=env.home if keep else None,
        )
    document: dict[str, Any] = {
        "schema": result.schema,
        "seed": chosen.seed,
        "kind": chosen.kind,
        **{name: value for name, value in vars(result.scores).items() if value},
        **(result.read.document() if result.read else {}),
        "rounds": [_round(round, result.members) for round in result.rounds],
        "participants": [
            _participant(roles[0], result.rounds) for roles in by_account(result.members)
        ],
        "served_by": result.served_by,
        "nodes": node_documents(result.nodes),
    }
    if prior := result.published:
        (budget,) = result.spent
        document |= {"epsilon": budget.epsilon, "delta": budget.delta}
        document["published"] = {"prior_id": prior.id.hex(), "bytes": len(prior.data)}
    sections = [
        table(
            [row | {"burned": row["slashed"]} for row in document["participants"]],
            ["name", "behaviour", "weighted_rounds", "earned", "burned"],
        ),
        table(document["nodes"], ["endpoint", "height", "state_hash"]),
        _answers_text(result) if result.scores.examples else _perplexity_text(result),
        *([_published_text(result, result.published)] if result.published else []),
        *(explorer_lines(result.nodes) if keep else []),
        _next_steps(env, result, keep),
    ]
    return Report(document, "\n" + "\n\n".join(sections))


@dataclass(frozen=True)
class _Terminal:
    env: Env
    shows_gain: bool  # a classifier's is only a vote

    def say(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    def progress(self, what: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
        return progress(what, total)

    def round_closed(self, round: pb.Round, members: list["Member"]) -> None:
        summary = _round(round, members)
        parts = [
            summary["outcome"],
            f"{summary['weighted']} of {summary['priors']} priors passed the gate",
        ]
        if summary["gain"] is not None and self.shows_gain:
            parts.append(f"gain {summary['gain']:.4f} nats at strength {summary['strength']:g}")
        if summary["slashed"]:
            parts.append(f"bonds burned: {', '.join(summary['slashed'])}")
        self.env.say(f"Round {round.number}: {'; '.join(parts)}")


def _round(round: pb.Round, members: list["Member"]) -> dict[str, Any]:
    burned = {turn.address for turn in round.submissions if turn.burned}
    slashed = [member.name for member in members if member.loop.key.address in burned]
    return round_summary(round) | {"slashed": slashed}


def _participant(member: "Member", rounds: list[pb.Round]) -> dict[str, Any]:
    address = member.loop.key.address
    submissions = [s for round in rounds for s in round.submissions if s.address == address]
    votes = [vote for round in rounds for vote in round.appraisals if vote.address == address]
    earned = sum(s.reward for s in submissions) + sum(vote.reward for vote in votes)
    return {
        "name": member.name,
        "address": address,
        "behaviour": member.behaviour,
        "weighted_rounds": sum(s.weight > 0 for s in submissions) if submissions else None,
        "earned": str(Amount(earned)),
        "slashed": str(Amount(sum(s.burned for s in submissions))),
    }


def _perplexity_text(result: "Result") -> str:
    base = result.scores.perplexity["base"]
    rows = [
        {"": _LABELS[name], "perplexity": f"{value:.2f}", "change": f"{value / base - 1:+.1%}"}
        for name, value in result.scores.perplexity.items()
    ]
    return (
        f"On {result.scores.test_tokens} tokens that no participant saw, "
        f"with the bank from {result.served_by}:\n{table(rows)}"
    )


def _answers_text(result: "Result") -> str:
    headings = {
        "right": "right",
        "base": "the names alone" if result.scores.accuracy else "the model",
        "isolated": "one member",
        "network": "network",
    }
    answers = [
        {"ticket": row["question"]}
        | {
            heading: textwrap.shorten(row[who], 20, placeholder="…")
            for who, heading in headings.items()
        }
        for row in result.scores.examples
    ]
    shares = (result.scores.accuracy or result.scores.exact_match).items()
    names = _LABELS | {"base": headings["base"]}
    rows = [{"": names[who], "exactly right": f"{share:.0%}"} for who, share in shares]
    return f"Tickets that nobody has seen:\n{table(answers)}\n\n{table(rows)}"


def _published_text(result: "Result", prior: "Prior") -> str:
    signs = "".join("+" if sign > 0 else "-" for sign in prior.signs()[0, :48])
    (budget,) = result.spent
    return (
        f"No ticket left any member. {result.members[0].name} published its ballots, and a prior "
        f"of {prior.nonzeros:,} signs:\n  {signs}…\n"
        f"Those come from sums with noise, at ε = {budget.spent:.2f} and δ = {budget.delta:g}. "
        "More rounds would spend no more."
    )


def _next_steps(env: Env, result: "Result", keep: bool) -> str:
    script = Path(sys.executable).with_name("priorchain")
    program = "priorchain" if shutil.which("priorchain") == str(script) else os.path.relpath(script)
    home = [] if env.home == home_folder() else ["--home", str(env.home)]
    name = result.schema
    prompt = result.scores.examples[0]["question"] if result.scores.examples else "self._"
    steps = [
        f"query rounds {name}",
        f"query round {name} --round 1",
        f"query aggregate {name}",
        f"query bank {name}",
        f"{'classify' if result.scores.accuracy else 'generate'} {name} --prompt "
        f"{shlex.quote(prompt)}",
        f"query sybil-bound {name}",
        f"status {name}-agent-0",
        "devnet down",
    ]
    intro = (
        "The network is still up. Try:"
        if keep
        else "Run again with --keep to leave the network up, and then try:"
    )
    return "\n  ".join(
        [intro, *(shlex.join([program, *shlex.split(step), *home]) for step in steps)]
    )
