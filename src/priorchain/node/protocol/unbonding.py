"""Returning unbonded stake, once nothing can still depend on it."""

from priorchain.chain.parameters import Parameters
from priorchain.node.protocol.state import State
from priorchain_ledger import money
from priorchain_ledger.ledger import Reader
from priorchain_ledger.records import Freeze, Release


def release_due(state: State) -> None:
    limit = state.parameters.max_releases_per_block
    for release in _unfrozen(state.ledger, limit):
        if release.since + state.parameters.unbonding_ms <= state.now:
            money.release(state.ledger, release)


def next_due(ledger: Reader, parameters: Parameters) -> int | None:
    return next((r.since + parameters.unbonding_ms for r in _unfrozen(ledger, limit=1)), None)


def _unfrozen(ledger: Reader, limit: int) -> list[Release]:
    """Stake waits for every round that opened before it was unstaked, however long that takes.

    Otherwise it could move to another key and weigh in two places at once.
    """
    releases = ledger.scan(Release, limit=limit)
    oldest = ledger.scan(Freeze, limit=1) if releases else []
    return [r for r in releases if all(r.since < round.since for round in oldest)]
