"""Making a stopped node's damaged ledger again, from its blocks."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain import headers, wire
from priorchain.chain.genesis import Genesis
from priorchain.disk.scratch import scratch_folder
from priorchain.node.consensus import problems
from priorchain.node.protocol import Machine
from priorchain.node.server import signing
from priorchain.node.server.home import NodeHome
from priorchain_ledger import Damaged, Fault, Reason, Rejected
from priorchain_ledger.history import earliest_height
from priorchain_ledger.records import StoredBlock
from priorchain_ledger.store import Store


def repair(
    home: NodeHome, on_blocks: Callable[[int], None], *, resync: bool = False
) -> tuple[int, Path | None]:
    """Returns the new ledger's height, and where the old data went. The node fetches the rest."""
    home.config()
    genesis = Genesis.load(home.genesis_file)
    if resync and genesis.engine != "cometbft":
        raise Rejected(Reason.BAD_ARGUMENT, "--resync is for nodes on CometBFT")
    with home.lock.held(), scratch_folder(home.path) as scratch:
        home.require_no_cometbft()
        if not resync and (earliest := _earliest_height(home.ledger_file)) > 1:
            cause = f"this node has no blocks below {earliest} to replay. {problems.HOW_TO_SYNC}"
            raise Rejected(Reason.PRUNED, f"{cause}, or restore a backup")
        signed = signing.known_record(home, genesis) if signing.signs(home, genesis) else None
        draft = NodeHome(scratch)
        with (
            closing(Store(draft.ledger_file)) as store,
            closing(Machine(store, genesis)) as machine,
        ):
            # CometBFT has the blocks with their signatures, and replays them when it starts.
            if genesis.engine == "embedded":
                _replay(machine, _readable_blocks(home.ledger_file), on_blocks)
                if signed:
                    signed.require_continuable(machine.head.height, "the sound part of its ledger")
        return machine.head.height, home.replace_data(draft, with_cometbft=resync)


def _earliest_height(file: Path) -> int:
    with suppress(Fault), closing(Store(file, read_only=True)) as store, store.snapshot() as ledger:
        return earliest_height(ledger)
    return 0


def _readable_blocks(file: Path) -> Iterator[pb.Block]:
    if not file.exists():
        return
    with suppress(Damaged, Rejected), Store.reading(file) as store, store.snapshot() as ledger:
        for height in count(1):
            if (stored := ledger.get(StoredBlock, height)) is None:
                return
            yield wire.decode(pb.Block, stored.data)


def _replay(machine: Machine, blocks: Iterator[pb.Block], on_blocks: Callable[[int], None]) -> None:
    """Up to the first block that does not verify."""
    genesis, previous = machine.genesis, b""
    for block in blocks:
        links = {"previous": previous, "state_hash": machine.head.state_hash}
        if headers.flaw(block, genesis.node_keys[0], chain_id=genesis.chain_id, **links):
            return
        machine.finalize(block)
        machine.commit()
        previous = headers.header_hash(block)
        on_blocks(1)
