"""How much work one block may do.

Work is counted from the state and never timed, so every node counts alike. The unit is about a
microsecond on the benchmark's machine, and `scripts/bench load blocks` checks the prices.
"""

from collections.abc import Mapping
from typing import ClassVar

from google.protobuf.message import DecodeError

from priorchain import v1 as pb
from priorchain.chain.transactions import MAX_TRANSACTION_BYTES
from priorchain.node.protocol import changes, phases, pools, proposals, turns
from priorchain.node.protocol.replacements import replaces_bank
from priorchain.node.protocol.state import State
from priorchain.node.protocol.terms import bank_bytes, terms_of
from priorchain.priors import MAX_PRIOR_BYTES
from priorchain.priors.pay import CHECKS
from priorchain_ledger import Rejected, lookups
from priorchain_ledger.ledger import Ledger
from priorchain_ledger.records import Deadline, OpenRound, Progress, Turn

BLOCK = 600_000

_TRANSACTION = 250
# What an action adds, at its most, to the work of a transfer.
_ACTIONS = {
    "unstake": 400,
    "authorise": 200,
    "join": 800,
    "register_node": 800,
    "unjail": 600,
    "seal": 200,
    "pass_round": 200,
    "open": 400,
    "create_schema": 3_000,
    "propose": 3_000,
    "approve": 1_500,
}
_WINDOW, _CHANGE = 1_200, 500
_SEAT = 90  # to freeze it, or to find that a ballot has the wrong length
_TURN = 400  # to score, pay and record it
_NAMED = 500  # to expel one who is forgotten, or to refund a funder
# For a thousand bytes: sent in a block, checked as a definition, read, or stored as a bank.
_SENT, _CHECKED, _READ, _STORED = 50, 150, 8, 32
# For a thousand gains in ballots, positions in priors, and scales in priors.
_TALLIED, _MERGED, _RANKED = 1_500, 1, 100


class OneWindow:
    """Any transactions that fit in the block, and the window that is due first."""

    def __init__(self, state: State) -> None:
        self._state = state

    def admit(self, raw: bytes) -> bool:
        return True

    def close_windows(self) -> None:
        for deadline in _due(self._state, limit=1):
            phases.close(self._state, deadline)


class Metered:
    """Transactions and windows share a block's work, and neither can starve the other.

    Windows close in the order of their deadlines, each schema's at most once. Those that were due
    before the block have first call on half of it. The first has all that it needs.
    """

    prices: ClassVar[Mapping[str, int]] = _ACTIONS

    def __init__(self, state: State) -> None:
        self._state, self._spent, self._reserved = state, 0, 0
        self._schemas_read: set[str] = set()
        for deadline in _due(state, limit=BLOCK // _WINDOW):
            work = _window(state.ledger, deadline.schema)
            if self._reserved and self._reserved + work > BLOCK // 2:
                break
            self._reserved += work

    def admit(self, raw: bytes) -> bool:
        work, schema = _transaction(self._state, raw, self.prices)
        if schema and schema not in self._schemas_read:  # as if it were in no cache
            work += terms_of(self._state.ledger, schema).definition_bytes * _READ // 1_000
        if not self._has_room(work, self._spent + self._reserved):
            return False
        self._spent += work
        self._schemas_read.add(schema)
        return True

    def close_windows(self) -> None:
        for deadline in _due(self._state, limit=BLOCK // _WINDOW):
            work = _window(self._state.ledger, deadline.schema)
            if not self._has_room(work, self._spent):
                break
            self._spent += work
            phases.close(self._state, deadline)

    @staticmethod
    def _has_room(work: int, taken: int) -> bool:
        """What is larger than the budget gets a block to itself, or it would wait for ever."""
        return not taken or taken + work <= BLOCK


class MeteredWithFunders(Metered):
    prices: ClassVar[Mapping[str, int]] = _ACTIONS | {"fund": 400}


def _due(state: State, limit: int) -> list[Deadline]:
    if not any(first.due <= state.now for first in state.ledger.scan(Deadline, limit=1)):
        return []
    return [d for d in state.ledger.scan(Deadline, limit=limit) if d.due <= state.now]


def _transaction(state: State, raw: bytes, prices: Mapping[str, int]) -> tuple[int, str]:
    """Its work, and the schema whose terms it may read."""
    ledger, work = state.ledger, _TRANSACTION + len(raw) * _SENT // 1_000
    try:
        body = pb.Transaction.FromString(raw).body
        # A quick look first, which spares a transfer the strict decoding.
        if (kind := pb.Body.FromString(body).action.WhichOneof("kind") or "") not in prices:
            return work, ""
        action = state.version.dialect.decode(pb.Body, body).action
    except (DecodeError, Rejected):
        return work, ""
    work += prices[kind]
    if kind == "create_schema":
        extra, schema = _creation(state, action.create_schema.definition)
        return work + extra, schema if ledger.get(Progress, schema) else ""
    if not (schema := getattr(getattr(action, kind), "schema", "")):
        return work, ""
    if ledger.get(Progress, schema) is None:
        return work, ""
    return work + _in_schema(ledger, schema, action), schema


def _creation(state: State, definition: bytes) -> tuple[int, str]:
    try:
        schema = state.version.dialect.decode(pb.Schema, definition)
    except Rejected:
        return len(definition) * _CHECKED // 1_000, ""
    positions = min(schema.elements * len(schema.candidates), 4 * MAX_PRIOR_BYTES)
    # An empty bank takes a bit for each position.
    bank = bank_bytes(1, positions) if schema.HasField("origin") else positions // 8
    return (len(definition) * _CHECKED + bank * _STORED) // 1_000, schema.origin.schema


def _in_schema(ledger: Ledger, schema: str, action: pb.Action) -> int:
    if action.HasField("seal") and turns.opens_round(ledger, action.seal):
        roles = (pb.ROLE_AGENT, pb.ROLE_VALIDATOR)
        return _WINDOW + _SEAT * sum(len(lookups.seat_stakes(ledger, schema, r)) for r in roles)
    if action.open.phase == pb.PHASE_VALIDATE:
        return _SEAT * terms_of(ledger, schema).rules.agent_seats // 4
    change = action.propose.change
    if change.WhichOneof("kind") == "forget":  # its bank is decoded and encoded again
        named = min(len(change.forget.addresses), changes.MAX_FORGOTTEN)
        return _NAMED * named + _uploaded(ledger, schema, change) * (_READ + _STORED) // 1_000
    return _uploaded(ledger, schema, change) * _READ // 1_000


def _uploaded(ledger: Ledger, schema: str, change: pb.Change) -> int:
    """The most bytes that the change's parts can have."""
    if not replaces_bank(change):
        return 0
    return terms_of(ledger, schema).bank_bytes * 65 // 64 + MAX_TRANSACTION_BYTES


def _window(ledger: Ledger, schema: str) -> int:
    terms, round = terms_of(ledger, schema), ledger.get(OpenRound, schema)
    work = _WINDOW + terms.definition_bytes * _READ // 1_000
    if round is None:
        waiting = [pb.Change.FromString(p.change) for p in proposals.waiting(ledger, schema)]
        sizes = [_uploaded(ledger, schema, change) for change in waiting]
        work += _NAMED * sum(len(change.forget.addresses) for change in waiting)
        if any(change.HasField("close") for change in waiting):
            work += _NAMED * pools.life_of(ledger, schema).funders
            work += _SEAT * (terms.rules.agent_seats + terms.rules.validator_seats)
        return work + _CHANGE * len(sizes) + sum(sizes) * (_READ + _STORED) // 1_000
    seats = ledger.scan(Turn, schema)
    if round.window == pb.WINDOW_SEAL:
        return work + _SEAT * len(seats)
    # Those who have only sealed count too, so that the block's own openings add nothing.
    acting = [turn.phase for turn in seats if turn.status in (pb.ACT_SEALED, pb.ACT_OPENED)]
    priors, ballots = acting.count(pb.PHASE_SUBMIT), acting.count(pb.PHASE_VALIDATE)
    work += _WINDOW + _TURN * len(seats) + priors * ballots * _TALLIED // 1_000
    if terms.rules.pays_for_work:  # the verdict is reached for the pay, and again for the record
        work += 2 * (priors // 8 + 2 * CHECKS) * ballots * _TALLIED // 1_000
    if round.phase == pb.PHASE_VALIDATE:
        elements, candidates = terms.shape
        # Storing the aggregate is like merging another 32.
        work += (priors + 32) * elements * (candidates * _MERGED + _RANKED) // 1_000
    elif round.phase == pb.PHASE_APPRAISE:
        work += terms.bank_bytes * _STORED // 1_000
    return work
