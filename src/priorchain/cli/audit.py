"""priorchain audit"""

from pathlib import Path
from typing import Annotated, Any

import typer

from priorchain.cli.command import Env, command
from priorchain.cli.output import Report, progress, table
from priorchain.node.devnet import Devnet
from priorchain.node.server.home import NodeHome
from priorchain_ledger import Fault, Reason, Rejected

commands = typer.Typer()


@command(commands, talks_to_node=False)
def audit(
    env: Env,
    replay: Annotated[
        bool, typer.Option(help="If not, check each state against its commitment, which is quick.")
    ] = True,
) -> Report:
    """Replay every ledger in the home, checking signatures, hashes, rows and the supply.

    A pruned ledger cannot be replayed, and its state is checked against its commitment.
    """
    devnet = Devnet(env.home)
    homes = [NodeHome(env.home), *(devnet.nodes if devnet.exists else [])]
    files = [home.ledger_file for home in homes if home.ledger_file.exists()]
    if not files:
        raise Rejected(Reason.NOT_FOUND, f"there is no ledger in {env.home}")
    ledgers = [_audit(file, replay) for file in files]
    columns = ["ledger", "height", "transactions", "supply", "state_hash"]
    limits = [_limits(ledger) for ledger in ledgers if not ledger["replayed"]]
    limits += [
        f"Not checked, for want of old priors: the bank of {revote['schema']} in round "
        f"{revote['round']}, in which members were forgotten."
        for ledger in ledgers
        for revote in ledger["revotes"]
        if revote["is_right"] is None
    ]
    verdict = "Everything that was checked adds up." if limits else "Everything adds up."
    text = "\n\n".join([table(ledgers, columns), *limits, verdict])
    return Report({"ok": True, "ledgers": ledgers}, text)


def _limits(ledger: dict[str, Any]) -> str:
    height, earliest = ledger["height"], ledger["earliest_height"]
    cause = f": its earliest height is {earliest}" if earliest else ""
    unsigned = (
        f"\n  Not checked: that the network signed that state hash. Compare it with that of block "
        f"{height} on a node that you trust."
    )
    return (
        f"{ledger['ledger']} was not replayed{cause}.\n"
        f"  Checked: its state, round records and current banks are those that the state hash at "
        f"height {height} commits to; the supply; the links between its blocks; every checksum.\n"
        "  Not checked: that the transactions lead to that state, or its events, payouts, old "
        "banks and expired receipts. Replaying an archive checks those."
    ) + ("" if ledger["signed"] else unsigned)


def _audit(file: Path, replay: bool) -> dict[str, Any]:
    from priorchain.node.protocol.audit import audit
    from priorchain.node.protocol.revotes import check_revotes
    from priorchain_ledger.history import earliest_height
    from priorchain_ledger.scrub import scrub
    from priorchain_ledger.store import Store

    with Store.reading(file) as store:
        with store.snapshot() as ledger:
            earliest = earliest_height(ledger)
            blocks = ledger.head().height - max(earliest - 1, 0)
        verb = "Replaying" if replay and not earliest else "Checking"
        with progress(f"{verb} {file}", blocks) as advance:
            result = audit(store, advance, replay=replay)
        scrub(store)  # for the indexes and the sums, which a replay does not read
        with store.snapshot() as ledger:
            revotes = list(check_revotes(ledger))
    for revote in revotes:
        if revote.is_right is False:
            raise Fault(
                f"the ledger is sound, but the bank that the admins of {revote.schema} put "
                "in place "
                f"in round {revote.round} is not its rounds voted again without those forgotten"
            )
    return {
        "ledger": str(file),
        "chain_id": result.genesis.chain_id,
        "height": result.head.height,
        "state_hash": result.head.state_hash.hex(),
        "replayed": result.replayed,
        "earliest_height": result.earliest_height,
        "signed": None if result.replayed else result.is_signed,
        "transactions": result.transactions,
        "revotes": [vars(revote) for revote in revotes],
        "supply": str(result.genesis.supply),
        "pools": {pool.value: str(amount) for pool, amount in result.pools.items()},
    }
