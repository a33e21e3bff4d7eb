"""priorchain audit"""

from pathlib import Path
from typing import Any

import typer

from priorchain.cli.command import Env, command
from priorchain.cli.output import Report, progress, table
from priorchain.devnet import Devnet
from priorchain.server.home import NodeHome
from priorchain_ledger import Reason, Rejected

commands = typer.Typer()


@command(commands, talks_to_node=False)
def audit(env: Env) -> Report:
    """Replay every ledger in the home, checking signatures, hashes, rows and the supply."""
    devnet = Devnet(env.home)
    homes = [NodeHome(env.home), *(devnet.nodes if devnet.exists else [])]
    files = [home.ledger_file for home in homes if home.ledger_file.exists()]
    if not files:
        raise Rejected(Reason.NOT_FOUND, f"there is no ledger in {env.home}")
    ledgers = [_audit(file) for file in files]
    columns = ["ledger", "height", "transactions", "supply", "state_hash"]
    return Report(
        {"ok": True, "ledgers": ledgers}, f"{table(ledgers, columns)}\n\nEverything adds up."
    )


def _audit(file: Path) -> dict[str, Any]:
    from priorchain.protocol.audit import audit
    from priorchain_ledger.scrub import scrub
    from priorchain_ledger.store import Store

    with Store.reading(file) as store:
        with store.snapshot() as ledger:
            height = ledger.head().height
        with progress(f"Replaying {file}", height) as advance:
            result = audit(store, advance)
        scrub(store)  # for the indexes and the sums, which a replay does not read
    return {
        "ledger": str(file),
        "chain_id": result.genesis.chain_id,
        "height": result.head.height,
        "state_hash": result.head.state_hash.hex(),
        "transactions": result.transactions,
        "supply": str(result.genesis.supply),
        "pools": {pool.value: str(amount) for pool, amount in result.pools.items()},
    }
