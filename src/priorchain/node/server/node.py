"""Running a node until it is told to stop."""

import logging
import os
import resource
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from priorchain.chain.file_model import TLS_SCHEME
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import Key
from priorchain.node.api.limits import Quotas
from priorchain.node.api.serving import serving
from priorchain.node.consensus.cometbft import binary
from priorchain.node.consensus.cometbft.engine import CometEngine
from priorchain.node.consensus.cometbft.settings import Settings
from priorchain.node.consensus.embedded import Orderer
from priorchain.node.consensus.engine import Engine
from priorchain.node.consensus.follower import Follower
from priorchain.node.consensus.retention import Retention
from priorchain.node.consensus.snapshots import Snapshots
from priorchain.node.explorer import Index, explorer
from priorchain.node.protocol import Machine
from priorchain.node.server import logs, signing, web
from priorchain.node.server.config import Config
from priorchain.node.server.home import NodeHome
from priorchain.node.server.scrubbing import scrubbing
from priorchain.priors.median import load_kernels
from priorchain_ledger import Damaged, PriorchainError, Reason, Rejected
from priorchain_ledger.records import Head
from priorchain_ledger.scrub import STATE, scrub
from priorchain_ledger.store import Store

log = logging.getLogger(__name__)


def run(home: NodeHome) -> Head:
    """Serve until SIGTERM or SIGINT, and return the last committed head."""
    config, genesis = home.config(), Genesis.load(home.genesis_file)
    # Before the ledger exists: once it does, it is tied to this genesis.
    make_engine = _choose_engine(home, config, genesis)
    load_kernels()  # now, so that no block waits for the compiler
    _allow_open_files()
    is_new = home.is_unused()
    with logs.structured(config.log_level), home.lock.held() as lock:
        print(os.getpid(), file=lock)
        if signing.signs(home, genesis):
            signing.require_record(home, genesis, is_new=is_new)
        try:
            with closing(Store(home.ledger_file)) as store:
                scrub(store, STATE)
                with closing(Machine(store, genesis)) as machine, scrubbing(store):
                    retention = Retention(config.keep_blocks) if config.keep_blocks else None
                    _serve(make_engine(machine, retention=retention), home, config)
                    return machine.head
        except Damaged as error:
            raise Damaged(f"{error}. Run `priorchain node repair`") from error
        finally:
            if genesis.engine == "cometbft":  # so that an older copy of its votes is noticed
                with suppress(OSError):
                    signing.known_record(home, genesis)


def _serve(engine: Engine, home: NodeHome, config: Config) -> None:
    # The engine has a thread of its own, so a signal never interrupts it inside a lock.
    with _serving(engine, home, config), ThreadPoolExecutor(1) as thread:
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: engine.stop())
        places = config.model_dump(include={"listen", "explorer", "metrics"}, exclude_none=True)
        facts = {"chain": engine.genesis.chain_id, "height": engine.height}
        log.info("started", extra=facts | places)
        try:
            running = thread.submit(_run_engine, engine)
            # A signal that lands on another thread is handled only when this one wakes.
            while not wait([running], timeout=0.5).done:
                pass
            running.result()
        finally:
            engine.stop()
    log.info("stopped", extra={"height": engine.height})


def _run_engine(engine: Engine) -> None:
    try:
        engine.run()
        engine.store.require_sound()
    except PriorchainError as error:
        log.error("failed", extra={"height": engine.height, "cause": str(error)})
        if engine.store.damage:
            # A restart would not mend it, and would hide it. So stay, and let health show it.
            engine.stopping.wait()
        raise


@contextmanager
def _serving(engine: Engine, home: NodeHome, config: Config) -> Iterator[None]:
    tls, mutual, quotas = home.tls(config), config.tls.mutual, Quotas(config.limits)
    credentials = tls.for_server(mutual=mutual) if tls.certificate else None
    with ExitStack() as servers:
        if config.explorer:
            index = Index(home.explorer_file, engine.store, engine.genesis)
            servers.enter_context(index.kept_up())
            site = explorer(engine, index, quotas)
            servers.enter_context(web.serving(site, config.explorer, tls, mutual=mutual))
        if config.metrics:
            site = web.monitoring(engine)
            servers.enter_context(web.serving(site, config.metrics, tls, mutual=mutual))
        snapshots = Snapshots(engine, home.snapshots_folder)
        servers.enter_context(snapshots.kept_up())
        servers.enter_context(serving(engine, snapshots, config.listen, quotas, credentials))
        yield


def _allow_open_files() -> None:
    """At the usual 1,024, connections alone could leave SQLite no file to open."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS has a lower ceiling than it reports
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))


def _choose_engine(home: NodeHome, config: Config, genesis: Genesis) -> Callable[..., Engine]:
    key = Key.load(home.key_file)
    if not genesis.node_keys:
        cause = "lists no node: add one with `priorchain genesis add ADDRESS AMOUNT --node-key KEY`"
        raise Rejected(Reason.BAD_FILE, f"{home.genesis_file} {cause}")
    if genesis.engine == "cometbft":
        return partial(CometEngine, chosen=cometbft_settings(home, config, genesis))
    if key.public == genesis.node_keys[0]:
        return partial(Orderer, key=key, signed_file=home.signed_file)
    if config.orderer is None:
        cause = 'needs orderer = "HOST:PORT", since this is not the first node in the genesis'
        raise Rejected(Reason.BAD_FILE, f"{home.config_file} {cause}")
    tls = home.tls(config) if config.orderer.startswith(TLS_SCHEME) else None
    return partial(Follower, orderer=config.orderer, tls=tls, key=key)


def cometbft_settings(home: NodeHome, config: Config, genesis: Genesis) -> Settings:
    founders = [account.peer for account in genesis.accounts if account.peer]
    return Settings(
        program=binary.cometbft(),
        folder=home.cometbft_folder.absolute(),
        node_key=Key.load(home.key_file),
        peer_key=Key.load(home.peer_key_file),
        listen=config.peer_listen,
        peers=config.peers or founders,
        block_interval_ms=config.block_interval_ms,
        known_peers=founders,
        address=config.peer_address,
    )
