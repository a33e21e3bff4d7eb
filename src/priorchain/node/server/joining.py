"""Giving a node its state from another node's snapshot, checked against a trusted header."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.file_model import TLS_SCHEME, check_peer, is_wildcard
from priorchain.chain.genesis import Genesis
from priorchain.chain.light import Unverified, read_header
from priorchain.chain.parameters import Parameters
from priorchain.client.snapshots import SnapshotSource
from priorchain.disk.scratch import scratch_folder
from priorchain.node.consensus.cometbft import bootstrap, settings
from priorchain.node.protocol import snapshots
from priorchain.node.server import signing
from priorchain.node.server.config import Config
from priorchain.node.server.home import NodeHome
from priorchain_ledger import Reason, Rejected

# Given a number of bytes, it yields what to call with each amount that has come.
Progress = Callable[[int], AbstractContextManager[Callable[[int], None]]]


@dataclass(frozen=True)
class Source:
    endpoint: str
    trusted: tuple[int, bytes]  # a header's height and hash
    max_bytes: int = snapshots.MAX_BYTES


def _silently(size: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda done: None)


def join(home: NodeHome, config: Config, source: Source, progress: Progress = _silently) -> int:
    """Make a new node. Returns its height. After a failure, the home is as it was."""
    home.require_no_node()
    if not home.is_unused():
        raise Rejected(Reason.ALREADY_EXISTS, f"{home.path} already holds a ledger")
    with scratch_folder(home.path) as scratch:
        draft = NodeHome(scratch)
        genesis, offer = _download(home, config, source, draft, progress)
        home.initialise(_connected(config, genesis, offer, source))
        _adopt(home, draft, genesis)
    return offer.height


def sync(home: NodeHome, source: Source, progress: Progress = _silently) -> tuple[int, Path | None]:
    """Replace a stopped node's data. Returns its new height, and where the old data went."""
    config = home.config()
    with home.lock.held(), scratch_folder(home.path) as scratch:
        home.require_no_cometbft()
        draft = NodeHome(scratch)
        genesis, offer = _download(home, config, source, draft, progress)
        if signing.signs(home, genesis):
            if genesis.engine == "embedded":
                cause = "this node is the orderer: restore a fresh backup of a follower instead"
                raise Rejected(Reason.BAD_ARGUMENT, cause)
            signing.known_record(home, genesis)
        if (connected := _connected(config, genesis, offer, source)) != config:
            connected.save(home.config_file, overwrite=True)
        return offer.height, _adopt(home, draft, genesis)


def _download(
    home: NodeHome, config: Config, source: Source, draft: NodeHome, progress: Progress
) -> tuple[Genesis, pb.GetSnapshotResponse]:
    tls = home.tls(config) if source.endpoint.startswith(TLS_SCHEME) else None
    with SnapshotSource(source.endpoint, tls=tls) as node:
        _require_servable(node.status(), source)
        offer = node.offer()
        if offer.size > source.max_bytes:
            cause = f"the snapshot takes {offer.size} bytes; the limit is {source.max_bytes}"
            raise Rejected(Reason.TOO_LARGE, f"{cause}, which --max-gib sets")
        if not 0 < offer.height < 2**62:
            raise Unverified(f"no snapshot can be of height {offer.height}")
        genesis, trusted_genesis = _genesis(home, offer)
        on_cometbft = genesis.engine == "cometbft"
        # A change of power takes effect two blocks on, so CometBFT needs one header more.
        heights = range(offer.height, offer.height + 2 + on_cometbft)
        blocks = node.verified_blocks(heights, source.trusted, trusted_genesis)
        with progress(offer.size) as advance:
            restored = snapshots.restore(
                draft.ledger_file,
                _counted(node.chunks(offer, snapshots.CHUNK_BYTES), advance),
                height=offer.height,
                state_hash=read_header(blocks[1]).state_hash,
                block=b"" if on_cometbft else _signed_part(blocks[0].embedded),
                max_bytes=source.max_bytes,
            )
    if restored.id != genesis.id:
        raise Unverified("the genesis that came with the snapshot is not the one inside it")
    if on_cometbft:
        priorities = {entry.node_key: entry.priority for entry in offer.priorities}
        headers, parameters = [block.cometbft for block in blocks], settings.parameters(genesis)
        bootstrap.write(draft.cometbft_data, parameters, headers, priorities)
    return genesis, offer


def _require_servable(status: pb.GetStatusResponse, source: Source) -> None:
    node, height = f"the node at {source.endpoint}", source.trusted[0]
    if height < status.earliest_height:
        cause = f"{node} has no header below {status.earliest_height}, and {height} is trusted"
        raise Rejected(Reason.PRUNED, f"{cause}: get a newer one with `priorchain node header`")


def _genesis(home: NodeHome, offer: pb.GetSnapshotResponse) -> tuple[Genesis, Genesis]:
    """The chain's genesis, and the one that says for how long a header can be trusted."""
    if home.genesis_file.exists():
        if (own := Genesis.load(home.genesis_file)).canonical() != offer.genesis:
            cause = f"the snapshot is from another genesis than {home.genesis_file}"
            raise Rejected(Reason.WRONG_CHAIN, cause)
        return own, own
    try:
        genesis = Genesis.checked(json.loads(offer.genesis), "the snapshot's genesis")
    except (ValueError, RecursionError) as error:
        raise Unverified(f"the snapshot's genesis is not valid: {error}") from error
    # Nothing vouches for it yet, so it may shorten the default period but not lengthen it.
    is_shorter = genesis.parameters.unbonding_ms < Parameters().unbonding_ms
    return genesis, genesis if is_shorter else genesis.model_copy(
        update={"parameters": Parameters()}
    )


def _signed_part(block: pb.Block) -> bytes:
    return wire.encode(pb.Block(height=block.height, time_ms=block.time_ms, header=block.header))


def _counted(chunks: Iterator[bytes], advance: Callable[[int], None]) -> Iterator[bytes]:
    for chunk in chunks:
        advance(len(chunk))
        yield chunk


def _connected(
    config: Config, genesis: Genesis, offer: pb.GetSnapshotResponse, source: Source
) -> Config:
    """A node that has been told of no other gets its next blocks from the snapshot's source."""
    if genesis.engine == "embedded":
        return config.model_copy(update={"orderer": config.orderer or source.endpoint})
    if config.peers:
        return config
    id, _, address = check_peer(offer.peer).partition("@")
    if is_wildcard(address):
        host = source.endpoint.removeprefix(TLS_SCHEME).rpartition(":")[0]
        address = f"{host}:{address.rpartition(':')[2]}"
    founders = [a.peer for a in genesis.accounts if a.peer and not a.peer.startswith(id)]
    return config.model_copy(update={"peers": (f"{id}@{address}", *founders)})


def _adopt(home: NodeHome, draft: NodeHome, genesis: Genesis) -> Path | None:
    if not home.genesis_file.exists():
        genesis.save(home.genesis_file)
    return home.replace_data(draft, with_cometbft=genesis.engine == "cometbft")
