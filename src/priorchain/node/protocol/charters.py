"""The terms of a schema that its admins can change: the admins, the members and the timing."""

from collections.abc import Sequence

from priorchain import v1 as pb
from priorchain.chain.parameters import Parameters
from priorchain.node.protocol import banks, schemas
from priorchain.node.protocol.state import State
from priorchain.node.protocol.terms import Terms, charter_of, terms_of
from priorchain_ledger import Address, Reason, Rejected
from priorchain_ledger.ledger import Reader
from priorchain_ledger.records import Admission, Charter, CurrentBank

DEFAULT_GRACE_MS = 300_000
MAX_ADMINS = 32


def check(state: State, schema: pb.Schema) -> None:
    check_admins(schema.admins, schema.approvals, Reason.BAD_SCHEMA)
    if schema.grace_ms:
        check_timing(pb.Timing(grace_ms=schema.grace_ms), state.parameters, Reason.BAD_SCHEMA)
    if schema.HasField("origin"):
        _check_origin(state.ledger, schema)


def grant(state: State, schema: pb.Schema) -> None:
    ledger, rules = state.ledger, schema.rules
    timing = (rules.window_ms, rules.interval_ms, schema.grace_ms or DEFAULT_GRACE_MS)
    ledger.put(Charter(schema.name, " ".join(schema.admins), schema.approvals, *timing))
    if schema.HasField("origin"):
        (bank,) = ledger.scan(CurrentBank, schema.origin.schema)
        banks.put_in_place(ledger, schema.name, 0, bank.data)
        schemas.publish(ledger, schemas.progress_of(ledger, schema.name))


def check_admins(admins: Sequence[str], approvals: int, reason: Reason) -> None:
    if len(admins) > MAX_ADMINS:
        raise Rejected(reason, f"there are {len(admins)} admins; the limit is {MAX_ADMINS}")
    if len(set(map(Address.parse, admins))) < len(admins):
        raise Rejected(reason, "an admin is listed twice")
    if not min(len(admins), 1) <= approvals <= len(admins):
        raise Rejected(reason, f"{len(admins)} admins cannot be asked for {approvals} approvals")


def check_timing(timing: pb.Timing, limits: Parameters, reason: Reason) -> None:
    windows = (limits.min_window_ms, limits.max_window_ms)
    ranges = {"window_ms": windows, "grace_ms": windows, "interval_ms": (0, limits.max_interval_ms)}
    for field, value in timing.ListFields():
        least, most = ranges[field.name]
        if not least <= value <= most:
            raise Rejected(reason, f"{field.name} is {value}, outside {least} to {most}")


def describe(ledger: Reader, name: str) -> pb.Charter:
    terms, charter = terms_of(ledger, name), charter_of(ledger, name)
    return pb.Charter(
        schema=name,
        admins=charter.admins.split(),
        approvals=charter.approvals,
        window_ms=charter.window_ms,
        interval_ms=charter.interval_ms,
        grace_ms=charter.grace_ms,
        agents=_access(ledger, terms, pb.ROLE_AGENT),
        validators=_access(ledger, terms, pb.ROLE_VALIDATOR),
        proposals=charter.proposals,
    )


def _access(ledger: Reader, terms: Terms, role: int) -> pb.Access:
    listed = terms.allow_list(role).split()
    decided = {entry.address: entry.allowed for entry in ledger.scan(Admission, terms.name, role)}
    if not decided:  # a list can have a thousand addresses, and mostly stands as it was made
        return pb.Access(open=not listed, allowed=dict.fromkeys(listed))
    members = dict.fromkeys(listed, True) | decided
    return pb.Access(
        open=not listed,
        allowed=[address for address, allowed in members.items() if allowed and listed],
        expelled=[address for address, allowed in members.items() if not allowed],
    )


def _check_origin(ledger: Reader, schema: pb.Schema) -> None:
    origin, shape = schema.origin, (schema.elements, len(schema.candidates))
    if (theirs := terms_of(ledger, origin.schema).shape) != shape:
        cause = f"the bank of {origin.schema} has the shape {theirs}, not {shape}"
        raise Rejected(Reason.BAD_SCHEMA, f"bad schema: {cause}")
    progress = schemas.progress_of(ledger, origin.schema)
    if (origin.round, origin.bank_id) != (progress.last_accepted, progress.bank_id):
        cause = f"that is not the current bank of {origin.schema}"
        raise Rejected(Reason.OUT_OF_PHASE, f"{cause}: see round {progress.last_accepted}")
