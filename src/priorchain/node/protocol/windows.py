"""A round's windows: beginning one, counting who is awaited, and announcing each change."""

from dataclasses import replace

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.node.protocol.schemas import progress_of
from priorchain.node.protocol.state import State
from priorchain.node.protocol.terms import charter_of
from priorchain.priors.voting import median_gains
from priorchain_ledger import Address, Amount
from priorchain_ledger.ledger import Ledger, Reader
from priorchain_ledger.records import Deadline, Event, Excused, Grace, OpenRound, Turn


def begin_phase(
    state: State, round: OpenRound, phase: pb.Phase.ValueType, seats: dict[Address, Amount]
) -> None:
    seat_phase(state, round, phase, seats)
    begin_window(state, round, phase, pb.WINDOW_SEAL)


def seat_phase(state: State, round: OpenRound, phase: int, seats: dict[Address, Amount]) -> None:
    for address, stake in seats.items():
        state.ledger.put(Turn(round.schema, phase, address, stake, pb.ACT_NONE))


def begin_window(
    state: State, round: OpenRound, phase: pb.Phase.ValueType, window: pb.Window.ValueType
) -> None:
    round = replace(round, phase=phase, window=window)
    round = replace(round, awaited=len(awaited(state.ledger, round)))
    charter = charter_of(state.ledger, round.schema)
    length = charter.window_ms if round.awaited else 0
    if charter.grace_ms and _owe(state.ledger, round, _short_of_two_thirds(state.ledger, round)):
        length = min(length, charter.grace_ms)
    _schedule(state, round, state.now + length)
    kind = pb.EVENT_KIND_WINDOW_BEGAN
    announce(
        state,
        round.schema,
        pb.RoundEvent(kind=kind, round=round.number, phase=phase, window=window),
    )


def awaited_status(round: OpenRound) -> int:
    """An opening window awaits only those who sealed."""
    return pb.ACT_NONE if round.window == pb.WINDOW_SEAL else pb.ACT_SEALED


def awaited(ledger: Reader, round: OpenRound) -> list[Turn]:
    turns = ledger.scan(Turn, round.schema, round.phase)
    excused = [entry.address for entry in ledger.scan(Excused, round.schema)]
    if round.window == pb.WINDOW_SEAL:
        turns = [turn for turn in turns if turn.address not in excused]
    return [turn for turn in turns if turn.status == awaited_status(round)]


def excuse_absent(state: State, round: OpenRound) -> None:
    """Await no validator that has missed a window. It may still act, and counts in the quorum."""
    for turn in state.ledger.scan(Turn, round.schema, round.phase):
        if turn.status in (pb.ACT_NONE, pb.ACT_SEALED):
            state.ledger.put(Excused(round.schema, turn.address))


def opened(ledger: Reader, round: OpenRound, phase: int) -> list[Turn]:
    return [turn for turn in ledger.scan(Turn, round.schema, phase) if turn.status == pb.ACT_OPENED]


def tally(ledger: Reader, round: OpenRound, phase: int) -> list[int]:
    """The stake-weighted median of each entry of a phase's opened ballots."""
    votes = opened(ledger, round, phase)
    ballots = [pb.Ballot.FromString(vote.content).gains for vote in votes]
    return median_gains(ballots, [vote.stake for vote in votes])


def take_turn(state: State, round: OpenRound, turn: Turn) -> None:
    """Record a seat's act. After the last one that is awaited, the window is due at once."""
    ledger, name = state.ledger, round.schema
    ledger.put(turn)
    if round.window == pb.WINDOW_OPEN or not ledger.get(Excused, name, turn.address):
        round = replace(round, awaited=round.awaited - 1)
    grace = ledger.get(Grace, name) if turn.status != pb.ACT_MALFORMED else None
    if not round.awaited:
        _schedule(state, round, min(round.due, state.now))
    elif grace and _owe(ledger, round, grace.lacking - turn.stake):
        _schedule(state, round, min(round.due, state.now + charter_of(ledger, name).grace_ms))
    else:
        ledger.put(round)


def pause(state: State, schema: str, length: int) -> None:
    """Between rounds: let none open for so long, in place of any pause before."""
    progress = progress_of(state.ledger, schema)
    state.ledger.delete(Deadline, progress.ready_at, schema)
    state.ledger.put(Deadline(state.now + length, schema))
    state.ledger.put(replace(progress, ready_at=state.now + length))


def announce(state: State, schema: str, event: pb.RoundEvent) -> None:
    progress = progress_of(state.ledger, schema)
    event.schema, event.sequence, event.height = schema, progress.events + 1, state.height
    state.ledger.put(replace(progress, events=event.sequence))
    state.ledger.put(Event(schema, event.sequence, wire.encode(event), state.height))


def _short_of_two_thirds(ledger: Reader, round: OpenRound) -> Amount:
    """Of the whole seated stake, so that a grace period never costs a quorum still to be had."""
    turns = ledger.scan(Turn, round.schema, round.phase)
    passed = sum(turn.stake for turn in turns if turn.status == pb.ACT_PASSED)
    return Amount((2 * sum(turn.stake for turn in turns) + 2) // 3 - passed)


def _owe(ledger: Ledger, round: OpenRound, lacking: Amount) -> bool:
    """Note the stake that must still act. Returns whether the grace period begins."""
    if lacking > 0:
        ledger.put(Grace(round.schema, lacking))
    else:
        ledger.delete(Grace, round.schema)
    return lacking <= 0


def _schedule(state: State, round: OpenRound, due: int) -> None:
    state.ledger.delete(Deadline, round.due, round.schema)
    state.ledger.put(Deadline(due, round.schema))
    state.ledger.put(replace(round, due=due))
