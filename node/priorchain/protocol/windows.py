"""A round's windows: beginning one, counting who is awaited, and announcing each change."""

from dataclasses import replace

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.priors.voting import median_gains
from priorchain.protocol.schemas import progress_of
from priorchain.protocol.state import State
from priorchain.protocol.terms import terms_of
from priorchain_ledger import Address, Amount
from priorchain_ledger.ledger import Reader
from priorchain_ledger.records import Deadline, Event, OpenRound, Turn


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
    length = terms_of(state.ledger, round.schema).rules.window_ms if round.awaited else 0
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
    return [turn for turn in turns if turn.status == awaited_status(round)]


def opened(ledger: Reader, round: OpenRound, phase: int) -> list[Turn]:
    return [turn for turn in ledger.scan(Turn, round.schema, phase) if turn.status == pb.ACT_OPENED]


def tally(ledger: Reader, round: OpenRound, phase: int) -> list[int]:
    """The stake-weighted median of each entry of a phase's opened ballots."""
    votes = opened(ledger, round, phase)
    ballots = [pb.Ballot.FromString(vote.content).gains for vote in votes]
    return median_gains(ballots, [vote.stake for vote in votes])


def take_turn(state: State, round: OpenRound, turn: Turn) -> None:
    """Record an awaited seat's act. After the last one, the window is due at once."""
    state.ledger.put(turn)
    round = replace(round, awaited=round.awaited - 1)
    if round.awaited:
        state.ledger.put(round)
    else:
        _schedule(state, round, min(round.due, state.now))


def announce(state: State, schema: str, event: pb.RoundEvent) -> None:
    progress = progress_of(state.ledger, schema)
    event.schema, event.sequence, event.height = schema, progress.events + 1, state.height
    state.ledger.put(replace(progress, events=event.sequence))
    state.ledger.put(Event(schema, event.sequence, wire.encode(event), state.height))


def _schedule(state: State, round: OpenRound, due: int) -> None:
    state.ledger.delete(Deadline, round.due, round.schema)
    state.ledger.put(Deadline(due, round.schema))
    state.ledger.put(replace(round, due=due))
