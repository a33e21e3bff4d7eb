"""priorchain privacy"""

from pathlib import Path
from typing import Annotated

import typer

from priorchain.cli.command import Env, command
from priorchain.cli.output import Report
from priorchain.member.privacy import publications
from priorchain.member.privacy.spent import privacy_spent
from priorchain.member.privacy.statement import write_privacy_statement

commands = typer.Typer()


@command(commands, talks_to_node=False)
def privacy(
    env: Env,
    out: Annotated[
        Path | None,
        typer.Option(help="Also write a statement for a reviewer: HTML if named so, or Markdown."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace what is there.")] = False,
) -> Report:
    """Show what this home has spent of its privacy budgets, and what that means."""
    budgets, published = privacy_spent(env.home), publications.listed(env.home)
    uncovered = sum(not one.is_covered for one in published)
    paragraphs = [one.meaning for one in budgets] or [f"{env.home} has no privacy budget."]
    paragraphs.append(
        f"It lists {len(published)} priors and ballots, of which {uncovered} have no guarantee."
    )
    if out:
        write_privacy_statement(out, env.home, force=force)
        paragraphs.append(f"Wrote {out}")
    document = {
        "budgets": [vars(one) | {"meaning": one.meaning} for one in budgets],
        "published": len(published),
        "uncovered": uncovered,
    }
    return Report(document | ({"out": str(out)} if out else {}), "\n\n".join(paragraphs))
