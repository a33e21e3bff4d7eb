"""Giving a node its state from another node's snapshot, checked against a trusted header."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import takewhile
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

# Honest nodes commit evidence within a few blocks, and the whole period has over a million.
MAX_EVIDENCE_HEADERS = 5_000

# Given a number of bytes, it yields what to call with each amount that has come.
Progress = Callable[[int], AbstractContextManager[Callable[[int], None]]]


@dataclass(frozen=True)
class Source:
    endpoint: str
    trusted: tuple[int, bytes]  # a header's height and hash
    max_bytes: int = snapshots.MAX_BYTES
    # For an orderer. No header signs the last state until it makes its next block.
    state_hash: bytes | None = None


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
        if (is_orderer := _is_orderer(home)) != (source.state_hash is not None):
            cause = "--state-hash is for the embedded engine's orderer, which needs it"
            raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: `node status` on a follower shows it")
        draft = NodeHome(scratch)
        genesis, offer = _download(home, config, source, draft, progress)
        signed = signing.known_record(home, genesis) if signing.signs(home, genesis) else None
        if signed and is_orderer:
            signed.require_continuable(offer.height, "the snapshot")
        connected = config if is_orderer else _connected(config, genesis, offer, source)
        if connected != config:
            connected.save(home.config_file, overwrite=True)
        return offer.height, _adopt(home, draft, genesis)


def _is_orderer(home: NodeHome) -> bool:
    genesis = Genesis.load(home.genesis_file) if home.genesis_file.exists() else None
    return bool(genesis and genesis.engine == "embedded" and signing.signs(home, genesis))


def _download(
    home: NodeHome, config: Config, source: Source, draft: NodeHome, progress: Progress
) -> tuple[Genesis, pb.GetSnapshotResponse]:
    tls = home.tls(config) if source.endpoint.startswith(TLS_SCHEME) else None
    with SnapshotSource(source.endpoint, tls=tls) as node:
        status = node.status()
        _require_servable(status, source)
        offer = node.offer()
        if offer.size > source.max_bytes:
            cause = f"the snapshot takes {offer.size} bytes; the limit is {source.max_bytes}"
            raise Rejected(Reason.TOO_LARGE, f"{cause}, which --max-gib sets")
        if not 0 < offer.height < 2**62:
            raise Unverified(f"no snapshot can be of height {offer.height}")
        genesis, trusted_genesis = _genesis(home, offer)
        on_cometbft = genesis.engine == "cometbft"
        # A change of power takes effect two blocks on, so CometBFT needs one header more.
        later = 0 if source.state_hash else 1 + on_cometbft
        heights = range(offer.height, offer.height + later + 1)
        blocks = node.verified_blocks(heights, source.trusted, trusted_genesis)
        earlier = _evidence_period(node, blocks[0], status, genesis) if on_cometbft else []
        with progress(offer.size) as advance:
            restored = snapshots.restore(
                draft.ledger_file,
                _counted(node.chunks(offer, snapshots.CHUNK_BYTES), advance),
                height=offer.height,
                state_hash=source.state_hash or read_header(blocks[1]).state_hash,
                block=b"" if on_cometbft else _signed_part(blocks[0].embedded),
                max_bytes=source.max_bytes,
            )
    if restored.id != genesis.id:
        raise Unverified("the genesis that came with the snapshot is not the one inside it")
    if on_cometbft:
        priorities = {entry.node_key: entry.priority for entry in offer.priorities}
        headers, parameters = [block.cometbft for block in blocks], settings.parameters(genesis)
        bootstrap.write(draft.cometbft_data, parameters, headers, priorities, earlier)
    return genesis, offer


def _evidence_period(
    node: SnapshotSource, last: pb.LightBlock, status: pb.GetStatusResponse, genesis: Genesis
) -> list[pb.CometLightBlock]:
    """The headers before `last` that evidence may still cite. CometBFT stalls if it lacks one."""
    limits, now = settings.parameters(genesis).evidence, last.cometbft.header

    def is_citable(block: pb.CometLightBlock) -> bool:
        age = now.time.ToDatetime() - block.header.time.ToDatetime()
        is_recent = now.height - block.header.height <= limits.max_age_num_blocks
        return is_recent or age <= limits.max_age_duration.ToTimedelta()

    lowest = max(status.earliest_height, now.height - MAX_EVIDENCE_HEADERS, 1)
    found: list[pb.CometLightBlock] = []
    try:
        found.extend(takewhile(is_citable, (one.cometbft for one in node.before(last, lowest))))
    except Rejected as refusal:
        if refusal.reason != Reason.PRUNED:  # the node goes on pruning meanwhile
            raise
    return found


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
