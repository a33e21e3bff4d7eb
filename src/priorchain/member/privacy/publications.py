"""The list of what a home has published, and whether the chain knows of more than that."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.client import Client
from priorchain.member.privacy import store
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import sha256

# What covers a publication is a budget's name, which has a slash, or one of these.
NO_PRIVACY, UNKNOWN = "none", "unknown"

_SUBMIT = wire.label(pb.Phase.DESCRIPTOR, pb.PHASE_SUBMIT)
_VALIDATE = wire.label(pb.Phase.DESCRIPTOR, pb.PHASE_VALIDATE)


@dataclass(frozen=True)
class Publication:
    """A prior or a ballot. It is listed before it is sent, so one may be listed and never sent."""

    chain: str
    schema: str
    account: str
    round: int
    phase: str
    cover: str
    time: str = ""  # these three are empty for one that was only found on the chain
    bytes: int = 0
    sha256: str = ""

    @property
    def is_covered(self) -> bool:
        return self.cover not in (NO_PRIVACY, UNKNOWN)

    @property
    def is_prior(self) -> bool:
        return self.phase == _SUBMIT


def note(home: Path, chain: str, account: str, cover: str, opening: pb.Open) -> None:
    publication = Publication(
        chain=chain,
        schema=opening.schema,
        account=str(account),
        round=opening.round,
        phase=wire.label(pb.Phase.DESCRIPTOR, opening.phase),
        cover=cover,
        time=datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC"),
        bytes=len(opening.content),
        sha256=sha256(opening.content).hex(),
    )
    _add(home, [publication])


def listed(home: Path) -> list[Publication]:
    """Oldest first. One that was sent again is there once."""
    if not store.file_in(home).exists():
        return []
    with store.transaction(home, "publications") as database:
        rows = database.execute("SELECT * FROM publications ORDER BY rowid").fetchall()
    found = [Publication(*row) for row in rows]
    return list({(_turn(one), one.sha256): one for one in found}.values())


def require_counted(
    client: Client,
    home: Path,
    account: str,
    schemas: Iterable[str],
    roles: Sequence[pb.Role.ValueType],
    *,
    is_accepted: bool,
) -> None:
    """Refuse to count on a budget that may have missed some of the account's turns.

    If the user has accepted them, they are listed as covered by nothing that this home knows.
    """
    known = {_turn(one) for one in listed(home)}
    turns = (one for name in schemas for one in _on_chain(client, name, account, roles))
    missed = [one for one in turns if _turn(one) not in known]
    if missed and not is_accepted:
        first = missed[0]
        raise Rejected(
            Reason.BAD_ARGUMENT,
            f"this account has published {len(missed)} times that {store.file_in(home)} does not "
            f"count, as in round {first.round} of {first.schema}. If that was from another home, "
            "use its --home. If that read other records, or you accept that the guarantee leaves "
            "it out, add --accept-uncounted",
        )
    _add(home, missed)


def _on_chain(
    client: Client, schema: str, account: str, roles: Sequence[pb.Role.ValueType]
) -> Iterator[Publication]:
    for round in client.rounds(schema):
        by_role: dict[int, tuple[str, Sequence[pb.Submission | pb.Vote]]] = {
            pb.ROLE_AGENT: (_SUBMIT, round.submissions),
            pb.ROLE_VALIDATOR: (_VALIDATE, round.validations),
        }
        for phase, turns in (by_role[role] for role in roles):
            if any(turn.address == account and turn.act == pb.ACT_OPENED for turn in turns):
                yield Publication(
                    client.chain_id, schema, str(account), round.number, phase, UNKNOWN
                )


def _turn(one: Publication) -> tuple[str, str, str, int, str]:
    return one.chain, one.schema, one.account, one.round, one.phase


def _add(home: Path, publications: Sequence[Publication]) -> None:
    with store.transaction(home, "publications") as database:
        rows = map(astuple, publications)
        database.executemany("INSERT INTO publications VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
