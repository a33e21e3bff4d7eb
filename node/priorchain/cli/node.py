"""priorchain node"""

import logging
from typing import Annotated

import typer

from priorchain.chain.documents import check_endpoint
from priorchain.chain.keys import Key, stated_public_key
from priorchain.chain.light import read_header
from priorchain.cli.command import Env, KeyName, command
from priorchain.cli.output import Report, document
from priorchain.cli.wallet import committed
from priorchain.client import Client, Unavailable
from priorchain.server.home import Config, NodeHome
from priorchain_ledger import Reason, Rejected

commands = typer.Typer()


@command(commands, talks_to_node=False)
def init(
    env: Env,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT")] = Config().listen,
    orderer: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="Embedded: the first node in the genesis, unless this is it."
        ),
    ] = None,
    peer_listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="CometBFT: where other nodes reach this one.")
    ] = Config().peer_listen,
) -> Report:
    """Make the home a node: write its keys and node.toml."""
    for endpoint in filter(None, (listen, orderer, peer_listen)):
        check_endpoint(endpoint)
    NodeHome(env.home).initialise(Config(listen=listen, orderer=orderer, peer_listen=peer_listen))
    return show_node(env)


@command(commands, "show", talks_to_node=False)
def show_node(env: Env) -> Report:
    """Show what other operators need of this node: its key and its peer address."""
    home = NodeHome(env.home)
    listen, key = home.config().listen, stated_public_key(home.key_file)
    return Report({"node_key": key.hex(), "peer": home.peer(), "listen": listen})


@command(commands)
def register(env: Env, key: KeyName) -> Report:
    """Give the home's running node the voting power of a key's stake."""
    home = NodeHome(env.home)
    # Power for a node that cannot vote counts as a failure, and enough of it halts the chain.
    with Client(home.config().listen) as own:
        state = own.status()
    if state.engine != "cometbft":
        raise Rejected(Reason.BAD_ARGUMENT, "on the embedded engine, only the orderer signs blocks")
    if state.problem:
        raise Unavailable(f"this node cannot vote yet: {state.problem}")
    node_key = Key.load(home.key_file)
    receipt = env.client.register_node(env.keys.unlock(key), node_key)
    return committed(
        f"This node now votes with the stake of {key}", receipt, node_key=node_key.public.hex()
    )


@command(commands)
def status(env: Env) -> Report:
    """Show a node's height and a recent header, and every node's power."""
    state = env.client.status()
    # The one before the latest, for which the node may not have every signature yet.
    header = read_header(env.client.light_block(state.height - 1)) if state.height > 1 else None
    nodes = [
        document(node) | {"signed_header": bool(header and node.node_key in header.signers)}
        for node in env.client.nodes()
    ]
    return Report(document(state) | {"header": header and str(header), "nodes": nodes})


@command(commands, talks_to_node=False)
def run(env: Env) -> Report:
    """Run the home's node until it is interrupted."""
    from priorchain.server import node

    home = NodeHome(env.home)
    for handler in logging.getLogger("priorchain").handlers:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    head = node.run(home)
    return Report({"height": head.height, "state_hash": head.state_hash.hex()})
