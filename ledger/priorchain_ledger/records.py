"""Everything that the ledger holds, as immutable records.

A record's first fields are its key. Records of one kind are read in key order, so a queue is a
kind whose key starts with a time. Times are milliseconds of running time unless said otherwise.
Roles, phases and statuses are the protocol's numbers, and the ledger does not interpret them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import cache
from operator import attrgetter, call
from typing import Any, ClassVar, Self

from priorchain_ledger.values import ZERO, Address, Amount

Key = tuple[Any, ...]
KINDS: list[type["Record"]] = []


@dataclass(frozen=True)
class Record:
    kind: ClassVar[str]
    key_length: ClassVar[int]
    # Its rows can be large, so SQLite keeps them apart from their keys.
    is_bulky: ClassVar[bool]
    # Made once for each kind, since a block calls them several times for each transaction.
    _types: ClassVar[tuple[type, ...]]
    _values: ClassVar["attrgetter[tuple[Any, ...]]"]

    def __init_subclass__(cls, *, kind: str, key: int, bulky: bool = False) -> None:
        cls.kind, cls.key_length, cls.is_bulky = kind, key, bulky
        cls._types = tuple(cls.__annotations__.values())
        cls._values = attrgetter(*cls.__annotations__)
        KINDS.append(cls)

    @classmethod
    @cache
    def key_names(cls) -> tuple[str, ...]:
        return tuple(column.name for column in fields(cls)[: cls.key_length])

    @classmethod
    @cache
    def hashed_names(cls) -> tuple[str, ...]:
        return tuple(sorted(f.name for f in fields(cls) if f.metadata.get("hashed", True)))

    @classmethod
    def from_row(cls, row: Iterable[Any]) -> Self:
        """SQLite gives plain strings and integers, so each value is given its field's type."""
        return cls(*map(call, cls._types, row))

    def row(self) -> tuple[Any, ...]:
        return self._values(self)

    def key(self) -> Key:
        return self._values(self)[: self.key_length]


# Money and identity


@dataclass(frozen=True)
class Holding(Record, kind="holding", key=2):
    """Every token is in exactly one holding."""

    owner: str
    pool: str
    amount: Amount


@dataclass(frozen=True)
class Unbonding(Record, kind="unbonding", key=2):
    owner: Address
    since: int
    amount: Amount


@dataclass(frozen=True)
class Release(Record, kind="release", key=2):
    """The unbondings again, oldest first."""

    since: int
    owner: Address


@dataclass(frozen=True)
class Payout(Record, kind="payout", key=5):
    """A reward or a penalty, kept so that its owner can see the cause."""

    address: Address
    height: int
    schema: str
    cause: int
    serial: int  # among those that share the rest of the key
    round: int
    amount: Amount


@dataclass(frozen=True)
class Identity(Record, kind="identity", key=1):
    address: Address
    name: str
    public_key: bytes


@dataclass(frozen=True)
class Name(Record, kind="name", key=1):
    name: str
    address: Address


@dataclass(frozen=True)
class Operator(Record, kind="operator", key=2):
    """A key that may take an account's turns in rounds, and do nothing else."""

    account: Address
    operator: Address


# Nodes


@dataclass(frozen=True)
class Node(Record, kind="node", key=1):
    """Kept for good, since evidence can come after a node has left."""

    id: str
    public_key: bytes
    owner: Address
    slashed: bool = False


@dataclass(frozen=True)
class NodeSeat(Record, kind="node_seat", key=1):
    owner: Address
    public_key: bytes


@dataclass(frozen=True)
class Power(Record, kind="power", key=1):
    """The voting power that the engine has been told of."""

    public_key: bytes
    power: int


@dataclass(frozen=True)
class Absence(Record, kind="absence", key=1):
    """A node with voting power that has signed no block since then."""

    public_key: bytes
    since: int


@dataclass(frozen=True)
class Jail(Record, kind="jail", key=1):
    """A node that lost its seat for its absence, until its owner asks for it back."""

    owner: Address
    public_key: bytes
    height: int


@dataclass(frozen=True)
class Era(Record, kind="era", key=1):
    """A protocol version after the first, and the height at which it began."""

    version: int
    since: int


# Transactions


@dataclass(frozen=True)
class Nonce(Record, kind="nonce", key=1):
    signer: Address
    next: int


@dataclass(frozen=True)
class Receipt(Record, kind="receipt", key=1):
    transaction_id: bytes
    height: int
    fee: Amount
    reason: str = ""
    # Rewording a message must not fork the chain.
    message: str = field(default="", metadata={"hashed": False})
    # Once this has passed, no block reads the receipt again. With 0, it is needed for good.
    expires: int = 0


# Schemas


@dataclass(frozen=True)
class Definition(Record, kind="definition", key=1, bulky=True):
    schema: str
    creator: Address
    data: bytes


@dataclass(frozen=True)
class BasisPart(Record, kind="basis_part", key=1, bulky=True):
    id: bytes
    data: bytes


@dataclass(frozen=True)
class Progress(Record, kind="progress", key=1):
    """How far a schema has come."""

    schema: str
    schema_id: bytes
    bank_id: bytes
    closed_rounds: int = 0
    last_accepted: int = 0
    events: int = 0
    ready_at: int = 0


@dataclass(frozen=True)
class CurrentBank(Record, kind="current_bank", key=1, bulky=True):
    schema: str
    data: bytes


@dataclass(frozen=True)
class Seat(Record, kind="seat", key=3):
    schema: str
    role: int
    address: Address
    absence: int = 0


@dataclass(frozen=True)
class Event(Record, kind="event", key=2):
    schema: str
    sequence: int
    data: bytes
    height: int = field(default=0, metadata={"hashed": False})  # for pruning


# Admins


@dataclass(frozen=True)
class Charter(Record, kind="charter", key=1):
    """The terms of a schema that can change. A schema from protocol 1 has none."""

    schema: str
    admins: str  # addresses, joined by spaces
    approvals: int
    window_ms: int
    interval_ms: int
    grace_ms: int
    proposals: int = 0
    superseded: int = 0  # the last proposal from before the present admins
    named: int = 0  # how many proposals have named someone new, which bounds the admissions


@dataclass(frozen=True)
class Admission(Record, kind="admission", key=3):
    """The admins' last word on a member. It overrides the definition's allow-list."""

    schema: str
    role: int
    address: Address
    allowed: bool


@dataclass(frozen=True)
class Proposal(Record, kind="proposal", key=2):
    schema: str
    number: int
    change: bytes
    height: int
    expires: int  # milliseconds since the Unix epoch
    approvals: int  # how many it needs
    approvers: str = ""  # addresses, joined by spaces
    enacted: int = 0  # the height


@dataclass(frozen=True)
class Approved(Record, kind="approved", key=2):
    """The proposals that wait for the open round to close, in the order of their approval."""

    schema: str
    place: int
    number: int


@dataclass(frozen=True)
class Life(Record, kind="life", key=1):
    """What has happened to a schema since protocol 3 began."""

    schema: str
    funders: int = 0
    replaced_in: int = 0  # the last round in which its admins replaced the bank
    closed: int = 0  # the height


@dataclass(frozen=True)
class Funding(Record, kind="funding", key=2):
    """All that one account has put in a schema's pool."""

    schema: str
    address: Address
    amount: Amount


# Rounds


@dataclass(frozen=True)
class OpenRound(Record, kind="open_round", key=1):
    schema: str
    number: int
    opened_at: int
    opened_height: int
    phase: int = 0
    window: int = 0
    due: int = 0
    awaited: int = 0
    aggregate_id: bytes = b""


@dataclass(frozen=True)
class Turn(Record, kind="turn", key=3, bulky=True):
    """One seat's part in one phase of the open round."""

    schema: str
    phase: int
    address: Address
    stake: Amount
    status: int
    seal: bytes = b""
    content: bytes = b""  # a prior's id, or a ballot
    bond: Amount = ZERO
    burned: Amount = ZERO
    offence: int = 0
    reward: Amount = ZERO
    scored: bool = False
    gain: int = 0


@dataclass(frozen=True)
class Grace(Record, kind="grace", key=1):
    """The stake that must still act in the open window before the grace period begins."""

    schema: str
    lacking: Amount


@dataclass(frozen=True)
class Excused(Record, kind="excused", key=2):
    """A seat that the open window does not await, since it missed an earlier one."""

    schema: str
    address: Address


@dataclass(frozen=True)
class Deadline(Record, kind="deadline", key=2):
    due: int
    schema: str


@dataclass(frozen=True)
class Freeze(Record, kind="freeze", key=2):
    """The open rounds again, oldest first: stake that one of them counts may not leave."""

    since: int
    schema: str


@dataclass(frozen=True)
class StoredPrior(Record, kind="prior", key=1, bulky=True):
    id: bytes
    data: bytes


@dataclass(frozen=True)
class ClosedRound(Record, kind="closed_round", key=2, bulky=True):
    schema: str
    number: int
    data: bytes


@dataclass(frozen=True)
class BankStep(Record, kind="bank_step", key=2):
    """An accepted aggregate. A schema's steps add up to its bank."""

    schema: str
    round: int
    aggregate_id: bytes
    quarters: int


@dataclass(frozen=True)
class PastBank(Record, kind="past_bank", key=2, bulky=True):
    """Kept now and then, so that reading an old bank takes few steps."""

    schema: str
    round: int
    data: bytes


# The Merkle tree


@dataclass(frozen=True)
class Tree(Record, kind="tree", key=1):
    name: str
    leaves: int
    root: bytes


@dataclass(frozen=True)
class Leaf(Record, kind="leaf", key=1):
    label: str
    position: int


@dataclass(frozen=True)
class Branch(Record, kind="branch", key=2):
    level: int
    position: int
    digest: bytes


# The commitment to the whole state


@dataclass(frozen=True)
class Commitment(Record, kind="commitment", key=1):
    """What the tree's leaf for the whole state is the hash of."""

    name: str
    genesis_id: bytes
    total: bytes


@dataclass(frozen=True)
class ReceiptBatch(Record, kind="receipt_batch", key=1):
    """Stands for a block's receipts that expire, until the last of them has."""

    height: int
    expires: int
    digest: bytes


# History. These are written beside the state, and are not part of its hash.


@dataclass(frozen=True)
class Head(Record, kind="head", key=1):
    """The chain as of one height. Height 0 is the genesis."""

    height: int
    time: int  # milliseconds since the Unix epoch
    running_time: int
    writes_digest: bytes
    root: bytes
    state_hash: bytes


@dataclass(frozen=True)
class StoredBlock(Record, kind="block", key=1, bulky=True):
    """What was executed at one height. At height 0 it is the genesis file."""

    height: int
    data: bytes
    has_transactions: bool = False
    # Only in the file, where the priors are cut out of `data`. A block is read whole.
    excerpts: bytes = field(default=b"", metadata={"hashed": False})


@dataclass(frozen=True)
class PriorUse(Record, kind="prior_use", key=1):
    """The last height that brought a prior. Priors are shared, so pruning goes by this."""

    id: bytes
    height: int


@dataclass(frozen=True)
class Earliest(Record, kind="earliest", key=1):
    """Where history begins, in a ledger that lacks some."""

    name: str
    height: int
    hash_before: bytes  # what the oldest head, at the height before, was chained to
