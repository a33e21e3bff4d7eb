"""Writing a new devnet's keys, genesis and configs."""

import secrets
import time
from collections.abc import Collection
from pathlib import Path

from priorchain.chain.file_model import EngineName
from priorchain.chain.genesis import Genesis, GenesisAccount
from priorchain.chain.keys import Key
from priorchain.chain.light import read_header
from priorchain.chain.parameters import Parameters
from priorchain.chain.signals import NEWEST_VERSION
from priorchain.client.snapshots import SnapshotSource
from priorchain.disk.scratch import scratch_folder
from priorchain.node.devnet.ports import free_endpoint, is_free
from priorchain.node.server.config import Config
from priorchain.node.server.home import NodeHome
from priorchain_ledger import Amount, Reason
from priorchain_ledger.values import MAX_SUPPLY, ZERO

FAUCET_FILE = "faucet.pem"
_NODE_STAKE = Amount.tokens(1_000)
_BLOCK_INTERVAL_MS = 200
_UNBONDING_MS = 60_000  # short enough to watch
_PORTS = ("listen", "peer_listen", "explorer", "metrics")


def create(
    folder: Path,
    nodes: int,
    engine: EngineName,
    *,
    protocol: int | None = None,
    keep_blocks: int | None = None,
) -> None:
    """Build it beside its place and then rename it, so that no half-made devnet is left."""
    with scratch_folder(folder.parent) as scratch:
        draft = scratch / folder.name
        homes = [NodeHome(draft / f"node{index}") for index in range(nodes)]
        config = Config(block_interval_ms=_BLOCK_INTERVAL_MS, keep_blocks=keep_blocks)
        keys = [home.initialise(config) for home in homes]
        faucet = Key.generate()
        faucet.save(draft / FAUCET_FILE, passphrase=None)
        genesis = _genesis(faucet, keys, engine, protocol or NEWEST_VERSION)
        for home in homes:
            genesis.save(home.genesis_file)
        assign_ports(homes, range(nodes), afresh=True)
        draft.rename(folder)


def add(nodes: list[NodeHome], source: NodeHome) -> None:
    """Make one more node, with the settings of a running one and its snapshot."""
    from priorchain.node.server import joining  # it loads the whole ledger

    config = source.config()
    with scratch_folder(source.path.parent) as scratch:
        draft = NodeHome(scratch / f"node{len(nodes)}")
        joining.join(draft, config, joining.Source(config.listen, _latest_header(source)))
        assign_ports([*nodes, draft], [len(nodes)], afresh=True)
        draft.path.rename(source.path.with_name(draft.path.name))


def sync(node: NodeHome, source: NodeHome) -> None:
    """Give a stopped node the snapshot of a running one."""
    from priorchain.node.server import joining

    joining.sync(node, joining.Source(source.config().listen, _latest_header(source)))


def _latest_header(node: NodeHome) -> tuple[int, bytes]:
    with SnapshotSource(node.config().listen) as client:
        client.wait_for(1)
        header = read_header(client.light_block())
    return header.height, header.hash


def assign_ports(nodes: list[NodeHome], stopped: Collection[int], *, afresh: bool = False) -> None:
    """Move stopped nodes off any port that is taken, and point them at the others."""
    used = [getattr(config, name) for config in map(NodeHome.config, nodes) for name in _PORTS]
    for index in stopped:
        for name in _PORTS:
            endpoint = getattr(nodes[index].config(), name)
            if afresh or (endpoint and not is_free(endpoint)):
                used.append(free_endpoint(avoid=used))
                _configure(nodes[index], **{name: used[-1]})
    orderer, peers = nodes[0].config().listen, tuple(filter(None, map(NodeHome.peer, nodes)))
    for index in stopped:
        _configure(nodes[index], orderer=orderer, peers=peers)


def _configure(node: NodeHome, **changes: object) -> None:
    config = node.config()
    if (changed := config.model_copy(update=changes)) != config:
        changed.save(node.config_file, overwrite=True)


def _genesis(faucet: Key, nodes: list[Key], engine: EngineName, protocol: int) -> Genesis:
    accounts = [
        GenesisAccount(address=key.address, balance=ZERO, stake=_NODE_STAKE, node_key=key.public)
        for key in nodes
    ]
    rest = Amount(MAX_SUPPLY - len(nodes) * _NODE_STAKE)
    fields = {
        "chain_id": f"devnet-{secrets.token_hex(4)}",
        "engine": engine,
        "protocol_version": protocol,
        "time_ms": time.time_ns() // 1_000_000,
        "parameters": Parameters(unbonding_ms=_UNBONDING_MS),
        "accounts": (*accounts, GenesisAccount(address=faucet.address, balance=rest)),
    }
    return Genesis.checked(fields, "the devnet's genesis", Reason.BAD_ARGUMENT)
