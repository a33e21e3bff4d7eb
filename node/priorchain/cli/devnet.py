"""priorchain devnet"""

from typing import Annotated, Any

import typer

from priorchain.chain.documents import EngineName
from priorchain.cli.command import Env, command
from priorchain.cli.output import Report, table
from priorchain.devnet import Devnet, NodeStatus

commands = typer.Typer()


Engine = Annotated[EngineName | None, typer.Option(help="For a new network; embedded by default.")]
Index = Annotated[int, typer.Argument(metavar="I", help="The node's number, from 0.")]


def node_documents(statuses: list[NodeStatus]) -> list[dict[str, Any]]:
    return [vars(s) | {"state_hash": s.state_hash and s.state_hash.hex()} for s in statuses]


def explorer_lines(statuses: list[NodeStatus]) -> list[str]:
    return [f"Explorer: {s.explorer}" for s in statuses if s.pid and s.explorer][:1]


@command(commands, talks_to_node=False)
def up(
    env: Env,
    nodes: Annotated[
        int | None, typer.Option(min=1, max=32, help="For a new devnet; 4 by default.")
    ] = None,
    engine: Engine = None,
) -> Report:
    """Start the devnet, creating it the first time. Returns when it is ready."""
    Devnet(env.home).up(nodes, engine)
    return status(env)


@command(commands, talks_to_node=False)
def status(env: Env) -> Report:
    """Show each node's endpoint, process, height and state hash, and the explorer's address."""
    devnet = Devnet(env.home)
    statuses = devnet.status()
    nodes = node_documents(statuses)
    rows = [node | {"pid": node["pid"] or "stopped"} for node in nodes]
    problems = [f"node {node['index']}: {node['problem']}" for node in nodes if node["problem"]]
    text = table(rows, ["index", "endpoint", "pid", "height", "state_hash"])
    lines = [text, *problems, *explorer_lines(statuses)]
    return Report({"engine": devnet.engine, "nodes": nodes}, "\n".join(lines))


@command(commands, talks_to_node=False)
def stop_node(env: Env, index: Index) -> Report:
    """Stop one node. On the embedded engine, nothing commits without node 0."""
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
