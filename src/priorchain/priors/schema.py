"""What a group of participants agrees on: a model, its features, candidate tokens and rules."""

from dataclasses import asdict, dataclass, field
from typing import Self

from priorchain import v1 as pb
from priorchain_ledger import Address, Amount

BASIS_PART_BYTES = 512 * 1024
CLASSIFIER = "centroids-f16/1"  # a `basis_kind`


def split_basis(basis: bytes) -> list[bytes]:
    """Cut a basis into parts that each fit in a transaction."""
    return [basis[at : at + BASIS_PART_BYTES] for at in range(0, len(basis), BASIS_PART_BYTES)]


@dataclass(frozen=True)
class Rules:
    """A schema's round parameters. The genesis bounds each of them."""

    min_stake: Amount = Amount.tokens(100)
    agent_seats: int = 256
    validator_seats: int = 64
    window_ms: int = 3_600_000
    interval_ms: int = 2_000
    probe: int = 3_000  # micro-nats
    min_quality: int = 501  # thousandths
    min_gain: int = 1_000  # micro-nats
    agent_reward: Amount = Amount.tokens(50)
    validator_reward: Amount = Amount.tokens(10)
    min_signal: int = 0  # micro-nats; more than 0 needs protocol 2
    pays_for_work: bool = False  # in place of `min_signal`; it needs protocol 3

    def seats(self, role: int) -> int:
        return self.agent_seats if role == pb.ROLE_AGENT else self.validator_seats

    def rounds_paid_by(self, pool: int) -> int | None:
        """In full. None if rounds pay nothing."""
        each = int(self.agent_reward + self.validator_reward)
        return int(pool) // each if each else None

    @classmethod
    def from_wire(cls, message: pb.Rules) -> Self:
        # Each value takes its default's type, which makes the sums of money Amounts.
        # The message may be an earlier protocol's, which lacks the later fields.
        defaults = vars(cls())
        return cls(**{name: type(defaults[name])(getattr(message, name, 0)) for name in defaults})


@dataclass(frozen=True)
class Origin:
    """The bank that a schema starts from: another schema's, as its last change left it."""

    schema: str
    round: int
    bank_id: bytes


@dataclass(frozen=True)
class Schema:
    """As it was created. Admins can change its members and timing: see `Client.charter`."""

    name: str
    model_id: str
    model_fingerprint: bytes
    tokenizer_fingerprint: bytes
    candidates: tuple[int, ...] = field(repr=False)
    candidate_text: tuple[str, ...] = field(repr=False)
    elements: int
    basis_kind: str  # how members read the basis. To a node it is only text.
    basis_parts: tuple[bytes, ...]
    rules: Rules = Rules()
    allowed_agents: tuple[Address, ...] = ()
    allowed_validators: tuple[Address, ...] = ()
    # These need protocol 2.
    admins: tuple[Address, ...] = ()
    approvals: int = 0
    grace_ms: int = 0  # 0 is the default of 5 minutes
    origin: Origin | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the schema's priors and bank."""
        return self.elements, len(self.candidates)

    @property
    def has_token_columns(self) -> bool:
        """Whether each column of the bank stands for a token, which `candidate_text` names."""
        return any(self.candidate_text)

    def allows(self, role: int, address: Address) -> bool:
        allowed = self.allowed_agents if role == pb.ROLE_AGENT else self.allowed_validators
        return not allowed or address in allowed

    def to_wire(self) -> pb.Schema:
        return pb.Schema(**asdict(self))

    @classmethod
    def from_wire(cls, message: pb.Schema) -> Self:
        origin = message.origin
        return cls(
            name=message.name,
            model_id=message.model_id,
            model_fingerprint=message.model_fingerprint,
            tokenizer_fingerprint=message.tokenizer_fingerprint,
            candidates=tuple(message.candidates),
            candidate_text=tuple(message.candidate_text),
            elements=message.elements,
            basis_kind=message.basis_kind,
            basis_parts=tuple(message.basis_parts),
            rules=Rules.from_wire(message.rules),
            allowed_agents=tuple(map(Address, message.allowed_agents)),
            allowed_validators=tuple(map(Address, message.allowed_validators)),
            admins=tuple(map(Address, message.admins)),
            approvals=message.approvals,
            grace_ms=message.grace_ms,
            origin=Origin(origin.schema, origin.round, origin.bank_id) if origin.schema else None,
        )
