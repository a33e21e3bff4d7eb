"""Commands for operators: priorchain genesis, node and audit."""

import logging
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from priorchain.chain.documents import check_endpoint, check_peer
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import Key, parse_public_key, stated_public_key
from priorchain.chain.light import read_header
from priorchain.cli.command import Env, KeyName, TokensArgument, command
from priorchain.cli.devnet import Engine
from priorchain.cli.output import Report, document, fields, progress, table
from priorchain.cli.wallet import committed
from priorchain.client import Client, Unavailable
from priorchain.devnet import Devnet
from priorchain.server.home import Config, NodeHome
from priorchain_ledger import Amount, Reason, Rejected
from priorchain_ledger.values import ZERO

commands, genesis_commands, node_commands = typer.Typer(), typer.Typer(), typer.Typer()

_DEFAULT_NODE_STAKE = Amount.tokens(100)


@command(genesis_commands, talks_to_node=False)
def new(
    env: Env,
    chain_id: Annotated[str | None, typer.Option(help="A name that no other network has.")] = None,
    engine: Engine = None,
) -> Report:
    """Start genesis.json in the home, with default parameters that you may edit."""
    now = time.time_ns() // 1_000_000
    content = {
        "chain_id": chain_id or f"priorchain-{now:x}",
        "time_ms": now,
        "engine": engine or "embedded",
    }
    Genesis.checked(content, "the genesis").save(NodeHome(env.home).genesis_file)
    return show(env)


@command(genesis_commands, talks_to_node=False)
def add(
    env: Env,
    address: Annotated[str, typer.Argument(help="An address, or a key in this home.")],
    amount: TokensArgument,
    node_key: Annotated[str | None, typer.Option(help="The public key from `node init`.")] = None,
    peer: Annotated[
        str | None, typer.Option(help="The peer address from `node init`, for CometBFT.")
    ] = None,
    stake: Annotated[
        str | None, typer.Option(help="How much of AMOUNT is staked: 100 with a node, else 0.")
    ] = None,
) -> Report:
    """Give an account its tokens, and perhaps a node. On the embedded engine, the first orders."""
    home = NodeHome(env.home)
    if home.ledger_file.exists():
        raise Rejected(
            Reason.ALREADY_EXISTS, f"the genesis is final: {home.ledger_file} was started from it"
        )
    total = Amount.parse(amount)
    staked = Amount.parse(stake) if stake else _DEFAULT_NODE_STAKE if node_key else ZERO
    if staked > total:
        raise Rejected(Reason.BAD_AMOUNT, f"cannot stake {staked} out of {total}: set --stake")
    account = {
        "address": env.keys.address(address) if address in env.keys.names() else address,
        "balance": total - staked,
        "stake": staked,
        "node_key": node_key and parse_public_key(node_key),
        "peer": peer and check_peer(peer),
    }
    content = Genesis.load(home.genesis_file).model_dump()
    content["accounts"] = [*content["accounts"], account]
    Genesis.checked(content, "the genesis").save(home.genesis_file, overwrite=True)
    return show(env)


@command(genesis_commands, talks_to_node=False)
def show(env: Env) -> Report:
    """Show the genesis. Operators compare its id before they start."""
    file = NodeHome(env.home).genesis_file
    genesis = Genesis.load(file)
    summary: dict[str, Any] = {
        "file": str(file),
        "id": genesis.id.hex(),
        "supply": str(genesis.supply),
    }
    summary |= {"nodes": len(genesis.node_keys), "tolerated_failures": genesis.tolerated_failures}
    whole = summary | genesis.model_dump(mode="json")
    return Report(whole, fields({k: v for k, v in whole.items() if k != "parameters"}))


@command(node_commands, talks_to_node=False)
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


@command(node_commands, "show", talks_to_node=False)
def show_node(env: Env) -> Report:
    """Show what other operators need of this node: its key and its peer address."""
    home = NodeHome(env.home)
    listen, key = home.config().listen, stated_public_key(home.key_file)
    return Report({"node_key": key.hex(), "peer": home.peer(), "listen": listen})


@command(node_commands)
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


@command(node_commands)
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


@command(node_commands, talks_to_node=False)
def run(env: Env) -> Report:
    """Run the home's node until it is interrupted."""
    from priorchain.server import node

    home = NodeHome(env.home)
    for handler in logging.getLogger("priorchain").handlers:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    head = node.run(home)
    return Report({"height": head.height, "state_hash": head.state_hash.hex()})


@command(commands, talks_to_node=False)
def audit(env: Env) -> Report:
    """Replay every ledger in the home, checking signatures, hashes, rows and the supply."""
    devnet = Devnet(env.home)
    homes = [NodeHome(env.home), *(devnet.nodes if devnet.exists else [])]
    files = [home.ledger_file for home in homes if home.ledger_file.exists()]
    if not files:
        raise Rejected(Reason.NOT_FOUND, f"there is no ledger in {env.home}")
    ledgers = [_audit(file) for file in files]
    columns = ["ledger", "height", "transactions", "supply", "state_hash"]
    return Report(
        {"ok": True, "ledgers": ledgers}, f"{table(ledgers, columns)}\n\nEverything adds up."
    )


def _audit(file: Path) -> dict[str, Any]:
    from priorchain.protocol.audit import audit
    from priorchain_ledger.store import Store

    with closing(Store(file)) as store:
        with store.snapshot() as ledger:
            height = ledger.head().height
        with progress(f"Replaying {file}", height) as advance:
            result = audit(store, advance)
    return {
        "ledger": str(file),
        "chain_id": result.genesis.chain_id,
        "height": result.head.height,
        "state_hash": result.head.state_hash.hex(),
        "transactions": result.transactions,
        "supply": str(result.genesis.supply),
        "pools": {pool.value: str(amount) for pool, amount in result.pools.items()},
    }
