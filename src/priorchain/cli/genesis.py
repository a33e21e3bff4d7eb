"""priorchain genesis"""

import time
from typing import Annotated, Any

import typer

from priorchain.chain.file_model import check_peer, is_wildcard
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import parse_public_key
from priorchain.chain.signals import NEWEST_VERSION
from priorchain.chain.staking_fee import staking_fee
from priorchain.cli.command import Env, TokensArgument, command
from priorchain.cli.devnet import Engine
from priorchain.cli.output import Report, fields
from priorchain.node.server.home import NodeHome
from priorchain_ledger import Amount, Reason, Rejected
from priorchain_ledger.values import ZERO

commands = typer.Typer()

_DEFAULT_NODE_STAKE = Amount.tokens(100)


@command(commands, talks_to_node=False)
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
        "protocol_version": NEWEST_VERSION,
        "engine": engine or "embedded",
    }
    Genesis.checked(content, "the genesis").save(NodeHome(env.home).genesis_file)
    return show(env)


@command(commands, talks_to_node=False)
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
    genesis = Genesis.load(home.genesis_file)
    most = Amount(max(total - staking_fee(genesis.chain_id, genesis.parameters), 0))
    if staked > most:
        raise Rejected(
            Reason.BAD_AMOUNT,
            f"cannot stake {staked} out of {total}, since nothing would be left for a fee: "
            f"the most is {most}. Set --stake, or give the account more",
        )
    if peer and is_wildcard(check_peer(peer).partition("@")[2]):
        cause = "its operator should set `peer_address`, and run `priorchain node show`"
        raise Rejected(Reason.BAD_ARGUMENT, f"no other machine can dial {peer}: {cause}")
    account = {
        "address": env.keys.address(address) if address in env.keys.names() else address,
        "balance": total - staked,
        "stake": staked,
        "node_key": node_key and parse_public_key(node_key),
        "peer": peer,
    }
    content = genesis.model_dump()
    content["accounts"] = [*content["accounts"], account]
    Genesis.checked(content, "the genesis").save(home.genesis_file, overwrite=True)
    return show(env)


@command(commands, talks_to_node=False)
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
