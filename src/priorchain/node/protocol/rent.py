"""What an action stores beyond its own bytes. It pays for that at the rate for bytes."""

from priorchain import v1 as pb
from priorchain.node.protocol import turns
from priorchain.node.protocol.replacements import replaces_bank
from priorchain.node.protocol.state import State
from priorchain.node.protocol.terms import bank_bytes, terms_of
from priorchain.priors import MAX_PRIOR_BYTES
from priorchain_ledger import Reason

_SEAT_BYTES = 128  # of a round's record
_ROUNDS_PER_BANK = 16


def stored_bytes(state: State, action: pb.Action) -> int:
    match action.WhichOneof("kind"):
        case "create_schema":
            return _new_banks(state, action.create_schema.definition)
        case "seal" if turns.opens_round(state.ledger, action.seal):
            # The round's record, and its part of the whole bank that is kept now and then.
            terms = terms_of(state.ledger, action.seal.schema)
            seats = terms.rules.agent_seats + terms.rules.validator_seats
            return seats * _SEAT_BYTES + terms.bank_bytes // _ROUNDS_PER_BANK
        case "propose" if replaces_bank(action.propose.change):
            return terms_of(state.ledger, action.propose.schema).bank_bytes
    return 0


def _new_banks(state: State, definition: bytes) -> int:
    """The bank at its fullest, and again for one that is carried over, which is also kept."""
    schema = state.version.dialect.decode(pb.Schema, definition, Reason.BAD_SCHEMA)
    shape = (schema.elements, len(schema.candidates))
    if shape[0] * shape[1] > 4 * MAX_PRIOR_BYTES:  # its refusal should name the shape, not a fee
        return 0
    return bank_bytes(*shape) * (1 + schema.HasField("origin"))
