"""priorchain devnet"""

from enum import StrEnum
from typing import Annotated, Any

import typer

from priorchain.cli.command import Env, command
from priorchain.cli.output import Report, table
from priorchain.devnet import Devnet, NodeStatus

commands = typer.Typer()


class EngineName(StrEnum):
    EMBEDDED = "embedded"


Engine = Annotated[EngineName, typer.Option(help="What orders the blocks.")]
Index = Annotated[int, typer.Argument(metavar="I", help="The node's number, from 0.")]


def node_documents(statuses: list[NodeStatus]) -> list[dict[str, Any]]:
    return [vars(s) | {"state_hash": s.state_hash and s.state_hash.hex()} for s in statuses]


@command(commands, talks_to_node=False)
def up(
    env: Env,
    nodes: Annotated[
        int | None, typer.Option(min=1, max=32, help="For a new devnet; 4 by default.")
    ] = None,
    engine: Engine = EngineName.EMBEDDED,
) -> Report:
    """Start the devnet, creating it the first time. Returns when it is ready."""
    Devnet(env.home).up(nodes)
    return status(env)


@command(commands, talks_to_node=False)
def status(env: Env) -> Report:
    """Show each node's endpoint, process, height and state hash."""
    nodes = node_documents(Devnet(env.home).status())
    return Report(
        {"nodes": nodes}, table([node | {"pid": node["pid"] or "stopped"} for node in nodes])
    )


@command(commands, talks_to_node=False)
def stop_node(env: Env, index: Index) -> Report:
    """Stop one node. While node 0 is stopped, nothing commits."""
    Devnet(env.home).stop_node(index)
    return status(env)


@command(commands, talks_to_node=False)
def start_node(env: Env, index: Index) -> Report:
    """Start one node. Returns when it has caught up."""
    Devnet(env.home).start_node(index)
    return status(env)


@command(commands, talks_to_node=False)
def down(env: Env) -> Report:
    """Stop every node. Their ledgers are kept for the next `up`."""
    Devnet(env.home).down()
    return status(env)
