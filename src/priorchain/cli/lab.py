"""priorchain lab"""

from typing import Any

import typer

from priorchain.cli.command import Env, command
from priorchain.cli.output import Report, members_hushed, progress
from priorchain.lab.options import LabOptions

commands = typer.Typer()


@command(commands, talks_to_node=False, options=[LabOptions])
def lab(env: Env, **options: Any) -> Report:
    """Run seeded attacks through the real state machine, and measure what they achieve."""
    from priorchain.lab import runner

    with members_hushed():
        results = runner.run(LabOptions.of(options), progress)
    wrote = ", ".join(map(str, results.files))
    return Report(results.document, f"{results.markdown}\n\nWrote {wrote}")
