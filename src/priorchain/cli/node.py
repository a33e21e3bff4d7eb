"""priorchain node"""

import logging
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from priorchain.chain.file_model import check_target, is_loopback
from priorchain.chain.keys import Key, stated_public_key
from priorchain.chain.light import read_header
from priorchain.chain.readable import document
from priorchain.cli.command import Env, KeyName, command
from priorchain.cli.devnet import KeepBlocks
from priorchain.cli.output import Report, fields, progress
from priorchain.cli.wallet import committed
from priorchain.client import Unavailable
from priorchain.client.anchors import parse_header
from priorchain.node.consensus import problems
from priorchain.node.server.config import Config
from priorchain.node.server.home import NodeHome
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.node.server.joining import Source

log = logging.getLogger(__name__)
commands = typer.Typer()

_TRUST = typer.Option(metavar="HEIGHT:HASH", help="A recent header, from `priorchain node header`.")
_MaxGib = Annotated[
    int | None, typer.Option(min=1, help="Refuse a larger snapshot; 16 by default.")
]


def _endpoint(help: str) -> Any:
    return typer.Option(metavar="HOST:PORT", help=help)


def _pem(help: str) -> Any:
    return typer.Option(help=help)


@command(commands, talks_to_node=False)
def init(
    env: Env,
    listen: Annotated[str, _endpoint("For gRPC.")] = Config().listen,
    orderer: Annotated[
        str | None, _endpoint("Embedded: the first node in the genesis. May start with tls://.")
    ] = None,
    peer_listen: Annotated[
        str, _endpoint("CometBFT: where this node listens for other nodes.")
    ] = Config().peer_listen,
    peer_address: Annotated[
        str | None, _endpoint("CometBFT: what other nodes dial, if not --peer-listen.")
    ] = None,
    explorer: Annotated[str | None, _endpoint("Serve the explorer here.")] = None,
    metrics: Annotated[str | None, _endpoint("Serve /metrics and /health here.")] = None,
    tls_cert: Annotated[Path | None, _pem("Serve over TLS, with this certificate.")] = None,
    tls_key: Annotated[Path | None, _pem("Its key.")] = None,
    tls_ca: Annotated[Path | None, _pem("Trust this authority, not the public ones.")] = None,
    mutual_tls: Annotated[
        bool, typer.Option("--mutual-tls", help="Admit only clients that --tls-ca vouches for.")
    ] = False,
    allow_plaintext: Annotated[
        bool, typer.Option("--allow-plaintext", help="Serve other machines without TLS.")
    ] = False,
    public: Annotated[
        bool, typer.Option("--public", help="Let anyone who reaches the node read every schema.")
    ] = False,
    keep_blocks: KeepBlocks = None,
    sync_from: Annotated[
        str | None, _endpoint("Join a running chain from this node's snapshot. Needs --trust.")
    ] = None,
    trust: Annotated[str | None, _TRUST] = None,
    max_gib: _MaxGib = None,
) -> Report:
    """Make the home a node: write its keys and node.toml."""
    if (sync_from is None) != (trust is None):
        cause = "--sync-from and --trust go together: `priorchain node header` prints a header"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    certificate, key, ca = (file and file.resolve() for file in (tls_cert, tls_key, tls_ca))
    settings = {
        "listen": listen,
        "orderer": orderer,
        "peer_listen": peer_listen,
        "peer_address": peer_address,
        "explorer": explorer,
        "metrics": metrics,
        "allow_plaintext": allow_plaintext,
        "keep_blocks": keep_blocks,
        "tls": {"certificate": certificate, "key": key, "ca": ca, "mutual": mutual_tls},
    }
    home, config = NodeHome(env.home), Config.checked(settings, "", Reason.BAD_ARGUMENT)
    exposed = [one for one in (listen, explorer) if one and not is_loopback(one)]
    if exposed and not (mutual_tls or public):
        cause = f"anyone who reaches {exposed[0]} could read every prior and bank, in any schema"
        advice = "admit only members with --mutual-tls, or accept that with --public"
        raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: {advice}")
    if sync_from is None or trust is None:
        home.initialise(config)
        return show_node(env)
    from priorchain.node.server import joining

    height = joining.join(home, config, _source(sync_from, trust, max_gib), _downloading)
    return Report({**show_node(env).document, "height": height})


@command(commands, talks_to_node=False)
def sync(
    env: Env,
    source: Annotated[str, typer.Argument(metavar="HOST:PORT", help="Any node of the chain.")],
    trust: Annotated[str, _TRUST],
    max_gib: _MaxGib = None,
    state_hash: Annotated[
        str | None,
        typer.Option(metavar="HASH", help="For the orderer: what followers' `node status` shows."),
    ] = None,
) -> Report:
    """Give the stopped node another node's snapshot. Its old data is kept aside."""
    from priorchain.node.server import joining

    checked = replace(_source(source, trust, max_gib), state_hash=_hash(state_hash))
    height, aside = joining.sync(NodeHome(env.home), checked, _downloading)
    return Report({"height": height, "replaced": aside and str(aside)})


def _source(endpoint: str, trust: str, max_gib: int | None) -> "Source":
    from priorchain.node.server.joining import Source

    limit: dict[str, Any] = {} if max_gib is None else {"max_bytes": max_gib * 2**30}
    return Source(check_target(endpoint), parse_header(trust), **limit)


def _hash(text: str | None) -> bytes | None:
    if text is not None and not re.fullmatch("[0-9a-fA-F]{64}", text):
        raise Rejected(Reason.BAD_ARGUMENT, f"a state hash is 64 hex digits, and not {text!r:.80}")
    return None if text is None else bytes.fromhex(text)


def _downloading(size: int) -> AbstractContextManager[Callable[[int], None]]:
    return progress(f"Checking a snapshot of {size:,} bytes", size)


@command(commands)
def header(env: Env) -> Report:
    """Print a node's latest header as HEIGHT:HASH, for --trust. Ask a node that you trust."""
    latest = read_header(env.client.light_block())
    facts = {"header": str(latest), "height": latest.height, "hash": latest.hash.hex()}
    return Report(facts | {"chain_id": latest.chain_id}, str(latest))


@command(commands, "show", talks_to_node=False)
def show_node(env: Env) -> Report:
    """Show what other operators need of this node: its key and its peer address."""
    home = NodeHome(env.home)
    config, key = home.config(), stated_public_key(home.key_file)
    places = {"listen": config.listen, "explorer": config.url(config.explorer)}
    if (peer := home.peer()) is None:
        log.warning(
            f"Other nodes cannot dial {config.peer_listen}. To get a peer address, set "
            f'peer_address = "HOST:PORT" in {home.config_file} and run `priorchain node show`.'
        )
    return Report({"node_key": key.hex(), "peer": peer, **places})


@command(commands)
def register(env: Env, key: KeyName) -> Report:
    """Give the home's running node the voting power of a key's stake."""
    home = NodeHome(env.home)
    # Power for a node that cannot vote counts as a failure, and enough of it halts the chain.
    with home.client() as own:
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
    if state.problem.startswith(problems.DAMAGED):  # it answers nothing else
        return Report(document(state) | {"header": None, "nodes": []})
    # The one before the latest, for which the node may not have every signature yet.
    header = None
    with suppress(Unavailable) if state.problem else nullcontext():  # CometBFT may be down
        if state.height > max(state.earliest_height, 1):
            header = read_header(env.client.light_block(state.height - 1))
    nodes = [
        document(node) | {"signed_header": bool(header and node.node_key in header.signers)}
        for node in env.client.nodes()
    ]
    found = document(state) | {"header": header and str(header), "nodes": nodes}
    return Report(found, fields(env.names.label(found)))


@command(commands, talks_to_node=False)
def run(env: Env) -> Report:
    """Run the home's node until it is interrupted."""
    from priorchain.node.server import node

    head = node.run(NodeHome(env.home))
    return Report({"height": head.height, "state_hash": head.state_hash.hex()})


@command(commands, talks_to_node=False)
def backup(env: Env, folder: Annotated[Path, typer.Argument(help="A new folder.")]) -> Report:
    """Copy the node's data, without its keys. The node may be running."""
    from priorchain.node.server import backups

    manifest = backups.back_up(NodeHome(env.home), folder)
    return Report({"folder": str(folder)} | manifest.model_dump(exclude={"version"}))


@command(commands, talks_to_node=False)
def restore(
    env: Env,
    folder: Annotated[Path, typer.Argument(help="From `node backup`.")],
    replay: Annotated[
        bool, typer.Option(help="If not, check its state against its commitment, which is quick.")
    ] = True,
    state_hash: Annotated[
        str | None,
        typer.Option(
            metavar="HASH", help="As `node backup` printed it. Any other state is refused."
        ),
    ] = None,
) -> Report:
    """Audit a backup, and give it to the home's stopped node. Its old data is kept aside."""
    from priorchain.node.server import backups

    manifest = backups.read_manifest(folder)
    with progress(f"Replaying {folder}", manifest.height, quiet=True) as advance:
        aside = backups.restore(
            NodeHome(env.home), folder, advance, replay=replay, state_hash=_hash(state_hash)
        )
    return Report(manifest.model_dump(exclude={"version"}) | {"replaced": aside and str(aside)})


@command(commands, talks_to_node=False)
def repair(
    env: Env,
    resync: Annotated[
        bool, typer.Option("--resync", help="CometBFT: fetch its blocks from peers again, too.")
    ] = False,
) -> Report:
    """Make the stopped node's ledger again, from its blocks. Its old data is kept aside."""
    from priorchain.node.server.repair import repair

    with progress("Replaying the ledger's blocks", None, quiet=True) as advance:
        height, aside = repair(NodeHome(env.home), advance, resync=resync)
    return Report({"height": height, "replaced": aside and str(aside)})


@command(commands, talks_to_node=False)
def reset_signing(
    env: Env,
    height: Annotated[
        int, typer.Argument(min=0, max=2**60, help="The node will sign only above this height.")
    ],
    force: Annotated[
        bool, typer.Option("--force", help="Even if it is known to have signed above it.")
    ] = False,
) -> Report:
    """Replace the stopped node's lost signing record. Too low a height can make it sign twice."""
    from priorchain.node.server import signing

    signing.reset(NodeHome(env.home), height, force=force)
    return Report({"height": height}, f"This node will sign only above height {height}")
