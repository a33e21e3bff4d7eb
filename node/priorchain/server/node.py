"""Running a node until it is told to stop."""

import logging
import os
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from priorchain.api.serving import serving
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import Key
from priorchain.consensus.cometbft import binary
from priorchain.consensus.cometbft.engine import CometEngine
from priorchain.consensus.cometbft.settings import Settings
from priorchain.consensus.embedded import Follower, Orderer
from priorchain.consensus.engine import Engine
from priorchain.priors.median import load_kernels
from priorchain.protocol import Machine
from priorchain.server.home import Config, NodeHome
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.records import Head
from priorchain_ledger.store import Store

log = logging.getLogger(__name__)


def run(home: NodeHome) -> Head:
    """Serve until SIGTERM or SIGINT, and return the last committed head."""
    config, genesis = home.config(), Genesis.load(home.genesis_file)
    # Before the ledger exists: once it does, it is tied to this genesis.
    make_engine = _choose_engine(home, config, genesis)
    load_kernels()  # now, so that no block waits for the compiler
    with (
        home.lock.held() as lock,
        closing(Store(home.ledger_file)) as store,
        closing(Machine(store, genesis)) as machine,
    ):
        print(os.getpid(), file=lock)
        engine = make_engine(machine)
        # The engine has a thread of its own, so a signal never interrupts it inside a lock.
        with serving(engine, config.listen), ThreadPoolExecutor(1) as thread:
            for stop in (signal.SIGTERM, signal.SIGINT):
                signal.signal(stop, lambda *_: engine.stop())
            log.info(
                "%s is at height %d, and serves on %s",
                genesis.chain_id,
                engine.height,
                config.listen,
            )
            try:
                thread.submit(engine.run).result()
            finally:
                engine.stop()
        return machine.head


def _choose_engine(home: NodeHome, config: Config, genesis: Genesis) -> Callable[[Machine], Engine]:
    key = Key.load(home.key_file)
    if not genesis.node_keys:
        cause = "lists no node: add one with `priorchain genesis add ADDRESS AMOUNT --node-key KEY`"
        raise Rejected(Reason.BAD_FILE, f"{home.genesis_file} {cause}")
    if genesis.engine == "cometbft":
        return partial(CometEngine, chosen=cometbft_settings(home, config, genesis))
    if key.public == genesis.node_keys[0]:
        return partial(Orderer, key=key)
    if config.orderer is None:
        cause = 'needs orderer = "HOST:PORT", since this is not the first node in the genesis'
        raise Rejected(Reason.BAD_FILE, f"{home.config_file} {cause}")
    return partial(Follower, orderer=config.orderer)


def cometbft_settings(home: NodeHome, config: Config, genesis: Genesis) -> Settings:
    return Settings(
        program=binary.cometbft(),
        folder=home.cometbft_folder.absolute(),
        node_key=Key.load(home.key_file),
        peer_key=Key.load(home.peer_key_file),
        listen=config.peer_listen,
        peers=config.peers or [account.peer for account in genesis.accounts if account.peer],
        block_interval_ms=config.block_interval_ms,
    )
