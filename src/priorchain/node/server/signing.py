"""A node starts only if it knows what its key has signed, so that it never signs twice."""

from contextlib import closing, suppress

from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import Key
from priorchain.node.consensus.cometbft import last_vote
from priorchain.node.consensus.signed import Signed
from priorchain.node.server.home import NodeHome
from priorchain_ledger import Fault, PriorchainError, Reason, Rejected
from priorchain_ledger.store import Store


def signs(home: NodeHome, genesis: Genesis) -> bool:
    """On CometBFT any node may, since any may be given power."""
    return genesis.engine == "cometbft" or genesis.node_keys[:1] == [_key(home)]


def require_record(home: NodeHome, genesis: Genesis, *, is_new: bool = False) -> Signed:
    """Bring the record up to date, or refuse. `is_new` means that the home has never been used."""
    try:
        signed = _read(home, genesis, is_new)
    except PriorchainError as error:
        raise Fault(
            f"this node may sign twice, so it will not start: {error}. Find the highest height "
            "that the other nodes have, and run `priorchain node reset-signing HEIGHT`"
        ) from error
    if genesis.engine == "cometbft" and not last_vote.file_in(home.cometbft_folder).exists():
        last_vote.start_after(home.cometbft_folder, 0)
    signed.save(home.signed_file, overwrite=True)
    return signed


def known_record(home: NodeHome, genesis: Genesis) -> Signed | None:
    """The same, before a ledger is replaced. Without a record, the node will refuse to start."""
    with suppress(Fault):
        return require_record(home, genesis)
    return None


def reset(home: NodeHome, height: int, *, force: bool) -> None:
    """Take the operator's word that the key has signed nothing above `height`."""
    home.config()
    genesis = Genesis.load(home.genesis_file)
    if not signs(home, genesis):
        raise Rejected(Reason.BAD_ARGUMENT, "a follower signs nothing, and has no signing record")
    with home.lock.held():
        home.require_no_cometbft()
        if (known := _highest_known(home, genesis)) > height and not force:
            raise Rejected(
                Reason.BAD_ARGUMENT,
                f"this node has signed at height {known}, which is above {height}. If no other "
                "node has those blocks, add --force: they are given up, with their receipts",
            )
        if genesis.engine == "cometbft":
            last_vote.start_after(home.cometbft_folder, height)
        signed = Signed(node_key=_key(home), chain_id=genesis.chain_id, height=height)
        signed.save(home.signed_file, overwrite=True)


def _read(home: NodeHome, genesis: Genesis, is_new: bool) -> Signed:
    file = home.signed_file
    signed = Signed.load(file) if file.exists() else _of_first_release(home, genesis, is_new)
    if signed.node_key != _key(home):
        raise Fault(f"{file} is the record of another key than {home.key_file}")
    if signed.chain_id not in (None, genesis.chain_id):
        raise Fault(f"{file} is the record of chain {signed.chain_id}, not {genesis.chain_id}")
    height, votes = signed.height, last_vote.file_in(home.cometbft_folder)
    has_voted = signed.chain_id and genesis.engine == "cometbft"
    if has_voted and (height := last_vote.signed_height(home.cometbft_folder)) < signed.height:
        raise Fault(f"{votes} has gone back from height {signed.height} to {height}")
    return signed.model_copy(update={"chain_id": genesis.chain_id, "height": height})


def _of_first_release(home: NodeHome, genesis: Genesis, is_new: bool) -> Signed:
    """Release 0.1 kept no such file. Its record was CometBFT's, or else the ledger."""
    missing = Fault(f"its signing record {home.signed_file} is missing")
    if home.had_signing_record():
        raise missing
    if is_new:
        return Signed(node_key=_key(home))
    height = 0 if genesis.engine == "cometbft" else _height_in_first_layout(home)
    if height is None:
        raise missing
    return Signed(node_key=_key(home), chain_id=genesis.chain_id, height=height)


def _height_in_first_layout(home: NodeHome) -> int | None:
    with suppress(Fault), closing(Store(home.ledger_file, read_only=True)) as store:
        if store.revision() == "0001":
            with store.snapshot() as ledger:
                return int(ledger.select("SELECT ifnull(max(height), 0) FROM head")[0][0])
    return None


def _highest_known(home: NodeHome, genesis: Genesis) -> int:
    heights = [0]
    with suppress(Rejected):
        signed = Signed.load(home.signed_file)
        if (signed.node_key, signed.chain_id) == (_key(home), genesis.chain_id):
            heights.append(signed.height)
    with suppress(Rejected):
        heights.append(last_vote.signed_height(home.cometbft_folder))
    return max(heights)


def _key(home: NodeHome) -> bytes:
    return Key.load(home.key_file).public
