"""priorchain devnet"""

from typing import Annotated, Any

import typer

from priorchain.chain.file_model import EngineName
from priorchain.chain.signals import NEWEST_VERSION
from priorchain.cli.command import Env, command
from priorchain.cli.output import Report, table
from priorchain.node.devnet import Devnet, NodeStatus
from priorchain.node.server.config import MIN_KEPT_BLOCKS

commands = typer.Typer()


Engine = Annotated[EngineName | None, typer.Option(help="For a new network; embedded by default.")]
KeepBlocks = Annotated[
    int | None,
    typer.Option(
        min=MIN_KEPT_BLOCKS, max=2**60, help="Prune older history. By default, all is kept."
    ),
]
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
    protocol: Annotated[
        int | None,
        typer.Option(min=1, max=NEWEST_VERSION, help="For a new devnet; the newest by default."),
    ] = None,
    keep_blocks: KeepBlocks = None,
) -> Report:
    """Start the devnet, creating it the first time. Returns when it is ready."""
    Devnet(env.home).up(nodes, engine, protocol=protocol, keep_blocks=keep_blocks)
    return status(env)


@command(commands, talks_to_node=False)
def status(env: Env) -> Report:
    """Show each node's endpoint, process, height and state hash, and the explorer's address."""
    devnet = Devnet(env.home)
    statuses = devnet.status()
    nodes = node_documents(statuses)
    rows = [node | {"pid": node["pid"] or "stopped"} for node in nodes]
    problems = [f"node {node['index']}: {node['problem']}" for node in nodes if node["problem"]]
    text = table(rows, ["index", "endpoint", "pid", "protocol_version", "height", "state_hash"])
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
def add_node(env: Env) -> Report:
    """Add a node, which joins by snapshot. Returns when it has caught up."""
    index = Devnet(env.home).add_node()
    report = status(env)
    return Report({**report.document, "added": index}, report.text)


@command(commands, talks_to_node=False)
def upgrade(env: Env) -> Report:
    """Move the devnet to the newest protocol. Returns when every node is on it."""
    Devnet(env.home).upgrade()
    return status(env)


@command(commands, talks_to_node=False)
def down(env: Env) -> Report:
    """Stop every node. Their ledgers are kept for the next `up`."""
    Devnet(env.home).down()
    return status(env)
