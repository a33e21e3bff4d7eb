"""The protocol's versions, side by side. One that has been released never changes."""

from dataclasses import replace

from priorchain.chain import dialects
from priorchain.node.protocol import charters, commitment, nodes, power, rent, windows, work
from priorchain.node.protocol.state import Version
from priorchain_ledger import Fault, hashing
from priorchain_ledger.ledger import Reader
from priorchain_ledger.records import Era


def _nothing(*_: object) -> None:
    """A step that the version does not have."""


FIRST = Version(
    number=1,
    dialect=dialects.FIRST,
    budget=work.OneWindow,
    stored_bytes=lambda state, action: 0,
    check_charter=_nothing,
    grant_charter=_nothing,
    excuse_absent=_nothing,
    update_power=lambda state, signers: nodes.update_power(state.ledger),
    commit=lambda state: hashing.writes_digest(state.ledger.writes),
    numbers_payouts=False,
    stake_pays_to_unstake=False,
)

SECOND = Version(
    number=2,
    dialect=dialects.SECOND,
    budget=work.Metered,
    stored_bytes=rent.stored_bytes,
    check_charter=charters.check,
    grant_charter=charters.grant,
    excuse_absent=windows.excuse_absent,
    update_power=power.follow_signers,
    commit=commitment.commit,
    numbers_payouts=True,
    stake_pays_to_unstake=True,
)

# Its dialect is what lets in schemas that pay for work, and proposals to forget and to close.
THIRD = replace(
    SECOND, number=3, dialect=dialects.THIRD, budget=work.MeteredWithFunders, keeps_lives=True
)
VERSIONS = {version.number: version for version in (FIRST, SECOND, THIRD)}


class UnsupportedVersion(Fault):
    """The next block needs a newer program. The ledger is sound, and ends just before it."""

    code = "UNSUPPORTED_VERSION"


def era(ledger: Reader) -> Era:
    """Version 1 kept no record of itself."""
    eras = ledger.scan(Era)
    return eras[-1] if eras else Era(version=1, since=0)


def require(number: int, height: int) -> Version:
    if number not in VERSIONS:
        raise UnsupportedVersion(
            f"block {height} needs protocol version {number}, and this program has only up to "
            f"version {max(VERSIONS)}: install a release of Priorchain that has version {number}, "
            "and start the node again"
        )
    return VERSIONS[number]
