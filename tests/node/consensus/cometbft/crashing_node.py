"""A node that kills itself or its CometBFT, once, around the first commit of a transaction.

python -m tests.node.consensus.cometbft.crashing_node VICTIM MOMENT node run --home HOME
"""

import os
import signal
import sys
from pathlib import Path

import sqlalchemy as sa

from priorchain import cli
from priorchain.node.server.home import NodeHome
from priorchain_ledger.records import Receipt
from priorchain_ledger.store import Store

victim, moment = sys.argv.pop(1), sys.argv.pop(1)
home, commit = NodeHome(Path(sys.argv[-1])), Store.commit


def strike(now):
    if now == moment:
        os.kill(
            os.getpid() if victim == "application" else home.cometbft_lock.pid(), signal.SIGKILL
        )


def fatal_commit(store, writes):
    if not writes[Receipt]:
        return commit(store, writes)
    Store.commit = commit
    strike("before")
    # With every row written, and SQLite's transaction still open.
    sa.event.listen(store.engine, "commit", lambda _: strike("during"), once=True)
    commit(store, writes)
    return strike("after")


Store.commit = fatal_commit
cli.main()
