"""Copying a node's data while it runs, and putting a copy back. Keys are not part of it."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Literal

from priorchain.chain.documents import Document
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import stated_public_key
from priorchain.disk.files import sync_tree
from priorchain.protocol.audit import audit
from priorchain.server.home import NodeHome
from priorchain_ledger import Fault, Reason, Rejected
from priorchain_ledger.records import Head
from priorchain_ledger.store import Store

_MANIFEST = "backup.json"
_SIGNED = "priv_validator_state.json"  # the last thing that CometBFT signed


class Manifest(Document):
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
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        draft = NodeHome(Path(scratch, "backup"))
        genesis.save(draft.genesis_file)
        # The ledger first: CometBFT can bring it up to date, but not the reverse.
        with closing(Store(home.ledger_file)) as store:
            store.copy_to(draft.ledger_file)
        if genesis.engine == "cometbft":
            _copy_cometbft(home, _data(draft))
        head = _head(draft)
        manifest = Manifest(
            chain_id=genesis.chain_id, height=head.height, state_hash=head.state_hash.hex()
        )
        manifest.save(draft.path / _MANIFEST)
        sync_tree(draft.path)
        draft.path.rename(folder)
    return manifest


def read_manifest(folder: Path) -> Manifest:
    if not (folder / _MANIFEST).is_file():
        raise Rejected(Reason.BAD_FILE, f"{folder} is not a backup: it has no {_MANIFEST}")
    return Manifest.load(folder / _MANIFEST)


def restore(home: NodeHome, folder: Path, on_blocks: Callable[[int], None]) -> Path | None:
    """Audit a backup, and make it a stopped node's data. Returns where the old data went."""
    manifest, backup = read_manifest(folder), NodeHome(folder)
    home.config()
    with (
        home.lock.held(),
        tempfile.TemporaryDirectory(dir=home.path, prefix=".") as scratch,
    ):
        if home.cometbft_lock.pid():
            raise Fault(f"CometBFT still runs in {home.path}: start the node, and then stop it")
        draft = NodeHome(Path(scratch))
        genesis = _audited_copy(backup, draft, manifest, on_blocks)
        if home.genesis_file.exists() and Genesis.load(home.genesis_file).id != genesis.id:
            cause = f"{folder} is a backup of {genesis.chain_id}, from another genesis"
            raise Rejected(Reason.WRONG_CHAIN, f"{cause} than {home.genesis_file}")
        if genesis.engine == "cometbft":
            shutil.copytree(_data(backup), _data(draft))
            if (_data(home) / _SIGNED).exists():  # it must never go back, or the node signs twice
                shutil.copy(_data(home) / _SIGNED, _data(draft))
        elif stated_public_key(home.key_file) == genesis.node_keys[0]:
            _refuse_to_rewind(home, manifest.height)
        sync_tree(draft.path)
        if not home.genesis_file.exists():
            genesis.save(home.genesis_file)
        return _swap(home, draft)


def _audited_copy(
    backup: NodeHome, draft: NodeHome, manifest: Manifest, on_blocks: Callable[[int], None]
) -> Genesis:
    shutil.copyfile(backup.ledger_file, draft.ledger_file)
    try:
        with closing(Store(draft.ledger_file)) as store:
            result = audit(store, on_blocks)
        if result.head.state_hash.hex() != manifest.state_hash:
            raise Fault(f"its ledger does not end at the state in {_MANIFEST}")
    except (Fault, Rejected) as error:
        cause = str(error).replace(str(draft.path), str(backup.path))
        raise Rejected(Reason.BAD_FILE, f"the backup {backup.path} is damaged: {cause}") from error
    return result.genesis


def _refuse_to_rewind(orderer: NodeHome, height: int) -> None:
    with suppress(Fault):  # a ledger that cannot be read is the reason to restore
        if orderer.ledger_file.exists() and (signed := _head(orderer).height) > height:
            raise Rejected(
                Reason.BAD_ARGUMENT,
                f"this orderer has signed block {signed}, and the backup ends at {height}: it "
                "would fork the chain. Restore a fresh backup of the follower that is furthest on",
            )


def _swap(home: NodeHome, draft: NodeHome) -> Path | None:
    """The ledger goes first and returns last: a node without one can always catch up."""
    old = [*home.path.glob(f"{home.ledger_file.name}*"), *filter(Path.exists, [_data(home)])]
    aside = None
    if old:
        stamp = time.strftime("replaced-%Y%m%d-%H%M%S-")
        aside = Path(tempfile.mkdtemp(dir=home.path, prefix=stamp))
        for path in old:
            path.rename(aside / path.name)
    if _data(draft).exists():
        home.cometbft_folder.mkdir(exist_ok=True)
        _data(draft).rename(_data(home))
    draft.ledger_file.rename(home.ledger_file)
    return aside


def _copy_cometbft(home: NodeHome, target: Path) -> None:
    """Its stores have no online backup. Held still, they look as they would after a crash."""

    def link_or_copy(source: str, copy: str) -> None:
        # LevelDB's tables and rotated logs never change, so they can be copied after the pause.
        (os.link if re.search(r"\.ldb$|wal\.\d+$", source) else shutil.copy)(source, copy)

    with tempfile.TemporaryDirectory(dir=home.cometbft_folder, prefix=".") as still:
        with _paused(pid) if (pid := home.cometbft_lock.pid()) else nullcontext():
            shutil.copytree(_data(home), still, copy_function=link_or_copy, dirs_exist_ok=True)
        shutil.copytree(still, target)


@contextmanager
def _paused(pid: int) -> Iterator[None]:
    # Another process resumes it when our pipe closes, so a killed backup cannot freeze the node.
    resume = f"read _; kill -CONT {pid}"
    with subprocess.Popen(resume, shell=True, stdin=subprocess.PIPE, start_new_session=True):
        os.kill(pid, signal.SIGSTOP)
        time.sleep(0.1)  # for a write that is under way
        yield


def _head(home: NodeHome) -> Head:
    with closing(Store(home.ledger_file)) as store, store.snapshot() as ledger:
        return ledger.head()


def _data(home: NodeHome) -> Path:
    return home.cometbft_folder / "data"
