"""Copying a node's data while it runs, and putting a copy back. Keys are not part of it."""

import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Literal

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.file_model import FileModel
from priorchain.chain.genesis import Genesis
from priorchain.chain.light import Unverified
from priorchain.disk.files import sync, sync_tree
from priorchain.disk.scratch import scratch_folder
from priorchain.node.consensus.cometbft import last_vote
from priorchain.node.protocol.audit import Audit, audit
from priorchain.node.server import checksums, signing
from priorchain.node.server.home import NodeHome
from priorchain_ledger import Fault, Reason, Rejected
from priorchain_ledger.records import Head, StoredBlock
from priorchain_ledger.scrub import check_definitions, scrub
from priorchain_ledger.store import Store

_MANIFEST = "backup.json"
_NEXT_HEADER, _MAX_HEADER_BYTES = "header.binpb", 4_096


class Manifest(FileModel):
    version: Literal[1] = 1
    chain_id: str
    height: int
    state_hash: str


def back_up(home: NodeHome, folder: Path) -> Manifest:
    """Write a new folder, whole or not at all."""
    if not home.ledger_file.exists():
        raise Rejected(Reason.NOT_FOUND, f"there is no ledger in {home.path}")
    if folder.exists():
        raise Rejected(Reason.ALREADY_EXISTS, f"{folder} already exists")
    genesis = Genesis.load(home.genesis_file)
    with scratch_folder(folder.parent) as scratch:
        draft = NodeHome(scratch / "backup")
        genesis.save(draft.genesis_file)
        # The ledger first: CometBFT can bring it up to date, but not the reverse. It is not
        # migrated, so the release that wrote it can still run on it, and restore the copy.
        with closing(Store(home.ledger_file, read_only=True)) as store:
            store.copy_to(draft.ledger_file)
        if genesis.engine == "cometbft":
            _copy_cometbft(home, draft.cometbft_data)
        manifest = _manifest_of(genesis, _checked_head(draft.ledger_file, home.ledger_file))
        manifest.save(draft.path / _MANIFEST)
        if genesis.engine == "embedded" and (header := _header_after(home, manifest.height)):
            (draft.path / _NEXT_HEADER).write_bytes(header)
        checksums.write(draft.path)
        sync_tree(draft.path)
        draft.path.rename(folder)
    sync(folder.parent)
    return manifest


def read_manifest(folder: Path) -> Manifest:
    if not (folder / _MANIFEST).is_file():
        raise Rejected(Reason.BAD_FILE, f"{folder} is not a backup: it has no {_MANIFEST}")
    return Manifest.load(folder / _MANIFEST)


def restore(
    home: NodeHome,
    folder: Path,
    on_blocks: Callable[[int], None],
    *,
    replay: bool = True,
    state_hash: bytes | None = None,
) -> Path | None:
    """Audit a backup, and make it a stopped node's data. Returns where the old data went.

    Without `replay`, as for a pruned backup, its state is checked against its commitment instead.
    `state_hash` is one that the operator trusts.
    """
    manifest, backup = read_manifest(folder), NodeHome(folder)
    home.config()
    with home.lock.held(), scratch_folder(home.path) as scratch:
        home.require_no_cometbft()
        draft = NodeHome(scratch)
        audited = _audited_copy(backup, draft, manifest, on_blocks, replay)
        _require_trusted(audited, state_hash)
        genesis = audited.genesis
        if home.genesis_file.exists() and Genesis.load(home.genesis_file).id != genesis.id:
            cause = f"{folder} is a backup of {genesis.chain_id}, from another genesis"
            raise Rejected(Reason.WRONG_CHAIN, f"{cause} than {home.genesis_file}")
        signed = signing.known_record(home, genesis) if signing.signs(home, genesis) else None
        if on_cometbft := genesis.engine == "cometbft":
            shutil.copytree(backup.cometbft_data, draft.cometbft_data)
            # It is out of date, and may be another node's.
            last_vote.file_in(draft.cometbft_folder).unlink(missing_ok=True)
        elif signed:
            signed.require_continuable(manifest.height, "the backup")
        if not home.genesis_file.exists():
            genesis.save(home.genesis_file)
        return home.replace_data(draft, with_cometbft=on_cometbft)


def _audited_copy(
    backup: NodeHome,
    draft: NodeHome,
    manifest: Manifest,
    on_blocks: Callable[[int], None],
    replay: bool,
) -> Audit:
    try:
        # Releases before 0.3 wrote no list.
        if (backup.path / checksums.FILE).exists():
            checksums.check(
                backup.path, [_MANIFEST, backup.genesis_file.name, backup.ledger_file.name]
            )
        shutil.copyfile(backup.ledger_file, draft.ledger_file)
        with closing(Store(draft.ledger_file)) as store:
            check_definitions(store)
            result = audit(store, on_blocks, replay=replay, next_header=_saved_header(backup))
            if not (_is_vouched_for(result) or result.earliest_height):
                result = audit(store, on_blocks)  # only a replay ties its last block to a signature
            scrub(store)
        if _manifest_of(result.genesis, result.head) != manifest:
            raise Fault(f"its ledger is not the chain and the state that {_MANIFEST} names")
        if Genesis.load(backup.genesis_file).id != result.genesis.id:
            raise Fault(f"its ledger has another genesis than {backup.genesis_file.name}")
    except (Fault, Rejected, FileNotFoundError) as error:
        cause = str(error).replace(str(draft.path), str(backup.path))
        raise Rejected(Reason.BAD_FILE, f"the backup {backup.path} is damaged: {cause}") from error
    return result


def _manifest_of(genesis: Genesis, head: Head) -> Manifest:
    return Manifest(chain_id=genesis.chain_id, height=head.height, state_hash=head.state_hash.hex())


def _is_vouched_for(result: Audit) -> bool:
    """CometBFT compares the state hash with its own when it starts."""
    return result.replayed or result.is_signed or result.genesis.engine != "embedded"


def _require_trusted(result: Audit, state_hash: bytes | None) -> None:
    if state_hash is None and not _is_vouched_for(result):
        raise Unverified(
            "this backup is pruned, and no signature covers its last state. Take another while "
            "the node runs, or give --state-hash with the hash that `node backup` printed"
        )
    if state_hash is not None and state_hash != result.head.state_hash:
        raise Unverified(f"the backup's state hash is not {state_hash.hex()}")


def _header_after(home: NodeHome, height: int) -> bytes:
    """It signs the copy's state. A running node has had the time of a scrub to commit it."""
    with closing(Store(home.ledger_file, read_only=True)) as store:
        if not store.is_current():
            return b""  # an older release's ledger has no commitment to check
        with store.snapshot() as ledger:
            stored = ledger.get(StoredBlock, height + 1)
    if stored is None:
        return b""
    block = pb.Block.FromString(stored.data)
    block.ClearField("transactions")
    return wire.encode(block)


def _saved_header(backup: NodeHome) -> pb.Block | None:
    file = backup.path / _NEXT_HEADER
    if not file.exists():
        return None
    with file.open("rb") as stream:
        return wire.decode(pb.Block, stream.read(_MAX_HEADER_BYTES))


def _checked_head(copy: Path, original: Path) -> Head:
    """A backup of damage could replace the last good one, and would fail only when needed."""
    try:
        with Store.reading(copy) as store:
            check_definitions(store)
            scrub(store)
            with store.snapshot() as ledger:
                return ledger.head()
    except Fault as error:
        raise type(error)(str(error).replace(str(copy), str(original))) from error


def _copy_cometbft(home: NodeHome, target: Path) -> None:
    """Its stores have no online backup. Held still, they look as they would after a crash."""

    def link_or_copy(source: str, copy: str) -> None:
        # LevelDB's tables and rotated logs never change, so they can be copied after the pause.
        (os.link if re.search(r"\.ldb$|wal\.\d+$", source) else shutil.copy)(source, copy)

    with scratch_folder(home.cometbft_folder) as still:
        with _paused(pid) if (pid := home.cometbft_lock.pid()) else nullcontext():
            shutil.copytree(
                home.cometbft_data, still, copy_function=link_or_copy, dirs_exist_ok=True
            )
        shutil.copytree(still, target)


@contextmanager
def _paused(pid: int) -> Iterator[None]:
    # Another process resumes it when our pipe closes, so a killed backup cannot freeze the node.
    resume = f"read _; kill -CONT {pid}"
    with subprocess.Popen(resume, shell=True, stdin=subprocess.PIPE, start_new_session=True):
        os.kill(pid, signal.SIGSTOP)
        time.sleep(0.1)  # for a write that is under way
        yield
