"""priorchain schema join and leave"""

from enum import StrEnum
from typing import Annotated

import typer

from priorchain import v1 as pb
from priorchain.cli.command import Env, KeyOption, SchemaName, command
from priorchain.cli.output import Report
from priorchain.cli.wallet import committed, warn_of_absence
from priorchain_ledger import Reason, Rejected

commands = typer.Typer()


class RoleName(StrEnum):
    AGENT = "agent"
    VALIDATOR = "validator"

    @property
    def number(self) -> pb.Role.ValueType:
        return pb.Role.Value(f"ROLE_{self.name}")


@command(commands)
def join(
    env: Env, name: SchemaName, key: KeyOption, role: Annotated[RoleName, typer.Option("--as")]
) -> Report:
    """Take a seat. It counts from the next round that opens."""
    receipt = env.client.join(env.keys.unlock(key), name, role.number)
    warnings = warn_of_absence(env, [name])
    return committed(f"Joined {name} as {role}", receipt, schema=name, role=role, warnings=warnings)


@command(commands)
def leave(
    env: Env,
    name: SchemaName,
    key: KeyOption,
    role: Annotated[RoleName | None, typer.Option("--as", help="Needed if you hold both.")] = None,
) -> Report:
    """Give up a seat. An open round still counts it."""
    signer = env.keys.unlock(key)
    if role is None:
        seats = [seat.role for seat in env.client.seats(schema=name, address=signer.address)]
        if not seats:
            raise Rejected(Reason.NOT_SEATED, f"{key} has no seat in {name}")
        if len(seats) > 1:
            raise Rejected(
                Reason.BAD_ARGUMENT, f"{key} has two seats in {name}: choose one with --as"
            )
        (role,) = (role for role in RoleName if role.number in seats)
    receipt = env.client.leave(signer, name, role.number)
    return committed(f"Left {name} as {role}", receipt, schema=name, role=role)
