"""priorchain privacy"""

import typer

from priorchain.cli.command import Env, command
from priorchain.cli.output import Report
from priorchain.member.privacy.statement import privacy_spent

commands = typer.Typer()


@command(commands, talks_to_node=False)
def privacy(env: Env) -> Report:
    """Show what this home has spent of its privacy budgets, and what that means."""
    found = privacy_spent(env.home)
    nothing = f"Nothing in {env.home} has run with --epsilon, so it has no privacy guarantee."
    caveat = "This covers only runs with --epsilon in this home."
    paragraphs = [*(one.meaning for one in found), caveat] if found else [nothing]
    return Report({"budgets": [vars(one) for one in found]}, "\n\n".join(paragraphs))
