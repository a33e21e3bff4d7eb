"""Running a node until it is told to stop."""

import logging
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from priorchain.api.serving import serving
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import Key
from priorchain.consensus.embedded import Follower, Orderer
from priorchain.consensus.engine import Engine
from priorchain.protocol import Machine
from priorchain.server.home import Config, NodeHome
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.records import Head
from priorchain_ledger.store import Store

log = logging.getLogger(__name__)


def run(home: NodeHome) -> Head:
    """Serve until SIGTERM or SIGINT, and return the last committed head."""
    config, genesis, key = home.config(), Genesis.load(home.genesis_file), Key.load(home.key_file)
    # Before the ledger exists: once it does, it is tied to this genesis.
    _check_setup(home, config, genesis, key)
    with (
        home.locked(),
        closing(Store(home.ledger_file)) as store,
        closing(Machine(store, genesis)) as machine,
    ):
        engine = _engine(machine, config, key)
        # The engine has a thread of its own, so a signal never interrupts it inside a lock.
        with serving(engine, config.listen), ThreadPoolExecutor(1) as thread:
            for stop in (signal.SIGTERM, signal.SIGINT):
                signal.signal(stop, lambda *_: engine.stop())
            role = type(engine).__name__.lower()
            log.info(
                "%s of %s at height %d, on %s", role, genesis.chain_id, engine.height, config.listen
            )
            try:
                thread.submit(engine.run).result()
            finally:
                engine.stop()
        return machine.head


def _check_setup(home: NodeHome, config: Config, genesis: Genesis, key: Key) -> None:
    if not genesis.node_keys:
        cause = "lists no node: add one with `priorchain genesis add ADDRESS AMOUNT --node-key KEY`"
        raise Rejected(Reason.BAD_FILE, f"{home.genesis_file} {cause}")
    if key.public != genesis.node_keys[0] and config.orderer is None:
        cause = 'needs orderer = "HOST:PORT", since this is not the first node in the genesis'
        raise Rejected(Reason.BAD_FILE, f"{home.config_file} {cause}")


def _engine(machine: Machine, config: Config, key: Key) -> Engine:
    if config.orderer and key.public != machine.genesis.node_keys[0]:
        return Follower(machine, config.orderer)
    return Orderer(machine, key)
