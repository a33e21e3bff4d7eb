"""priorchain verify"""

from pathlib import Path
from typing import Annotated, Any

import typer

from priorchain.cli.command import Env, command
from priorchain.cli.output import Report, progress
from priorchain.member.serving.options import VerifyOptions

commands = typer.Typer()


@command(commands, options=[VerifyOptions])
def verify(
    env: Env,
    path: Annotated[Path, typer.Argument(metavar="PATH", help="An exported file or folder.")],
    **options: Any,
) -> Report:
    """Check that an export is a round that the chain signed. It fails if not."""
    from priorchain.member.serving import verification

    found = verification.verify(
        path, lambda: env.client, progress=progress, home=env.home, **options
    )
    return Report(
        {"verified": True} | vars(found) | {"bank_id": found.bank_id.hex()},
        f"{path} is round {found.round} of {found.schema} on chain {found.chain_id}, at strength "
        f"{found.strength:g}.\nIt is signed by header {found.header}",
    )
