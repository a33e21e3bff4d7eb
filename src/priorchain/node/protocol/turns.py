"""What agents and validators send in a round: a seal and its opening, or a pass."""

from dataclasses import replace

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.transactions import SALT_BYTES, seal_digest
from priorchain.node.protocol import seats, windows
from priorchain.node.protocol.schemas import progress_of
from priorchain.node.protocol.settlement import burn_bond
from priorchain.node.protocol.state import State
from priorchain.node.protocol.terms import Terms, terms_of
from priorchain.priors import Prior
from priorchain.priors.pay import CHECKS, MAX_CHECK
from priorchain.priors.voting import STRENGTHS
from priorchain_ledger import Address, Reason, Rejected, lookups, money
from priorchain_ledger.ledger import Reader
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Approved, Freeze, OpenRound, Progress, Seat, StoredPrior, Turn

_LOCKING = "lock a bond of"


def seal(state: State, author: Address, sealed: pb.Seal) -> None:
    if len(sealed.digest) != 32:
        raise Rejected(Reason.BAD_ARGUMENT, f"a seal takes 32 bytes, not {len(sealed.digest)}")
    if opens_round(state.ledger, sealed):
        _open_round(state, author, sealed.schema, sealed.round)
    round = _round_at(state, sealed.schema, sealed.round, sealed.phase, pb.WINDOW_SEAL)
    turn = _awaited_turn(state, round, author)
    if round.phase == pb.PHASE_SUBMIT:
        turn = replace(turn, bond=state.parameters.bond(turn.stake))
        bonded = (author, Pool.BONDED)
        money.spend(state.ledger, author, turn.bond, target=bonded, verb=_LOCKING)
    windows.take_turn(state, round, replace(turn, status=pb.ACT_SEALED, seal=sealed.digest))


def opens_round(ledger: Reader, sealed: pb.Seal) -> bool:
    return sealed.phase == pb.PHASE_SUBMIT and ledger.get(OpenRound, sealed.schema) is None


def pass_round(state: State, author: Address, passed: pb.PassRound) -> None:
    round = _round_at(state, passed.schema, passed.round, pb.PHASE_SUBMIT, pb.WINDOW_SEAL)
    turn = _awaited_turn(state, round, author)
    windows.take_turn(state, round, replace(turn, status=pb.ACT_PASSED))


def open_seal(state: State, author: Address, opening: pb.Open) -> Rejected | None:
    """Malformed content is *returned* as a refusal: the turn is spent, and any penalty stands."""
    round = _round_at(state, opening.schema, opening.round, opening.phase, pb.WINDOW_OPEN)
    turn = _awaited_turn(state, round, author)
    if len(opening.salt) != SALT_BYTES or seal_digest(state.chain_id, author, opening) != turn.seal:
        raise Rejected(Reason.SEAL_MISMATCH, f"this is not what {author} sealed")
    accept = _accept_prior if round.phase == pb.PHASE_SUBMIT else _accept_ballot
    try:
        content = accept(state, round, opening.content)
    except Rejected as malformed:
        turn = replace(turn, status=pb.ACT_MALFORMED)
        if round.phase == pb.PHASE_SUBMIT:
            turn = burn_bond(state, round, turn, pb.CAUSE_MALFORMED_PRIOR, turn.bond)
        windows.take_turn(state, round, turn)
        penalty = f"; the bond of {turn.bond} is burned" if turn.bond else ""
        return Rejected(malformed.reason, f"{malformed}{penalty}")
    windows.take_turn(state, round, replace(turn, status=pb.ACT_OPENED, content=content))
    return None


def _open_round(state: State, author: Address, name: str, number: int) -> None:
    """Freeze the seats and their stake, for every phase to come."""
    ledger, schema = state.ledger, terms_of(state.ledger, name)
    progress = progress_of(ledger, name)
    # Every refusal comes before the work for each agent, since a refusal is free.
    _check_next_round(state, progress, number)
    if ledger.get(Seat, name, pb.ROLE_AGENT, author) is None:
        raise Rejected(Reason.NOT_SEATED, f"{author} has no agent seat in {name}")
    validators = seats.eligible(ledger, schema, pb.ROLE_VALIDATOR)
    if not validators:
        raise Rejected(Reason.NO_VALIDATOR, f"no round can open until a validator joins {name}")
    _check_first_sealer(state, schema, author)
    agents = seats.eligible(ledger, schema, pb.ROLE_AGENT)
    seats.drop_all_but(ledger, schema, pb.ROLE_AGENT, agents)
    seats.drop_all_but(ledger, schema, pb.ROLE_VALIDATOR, validators)
    # It takes over the interval's deadline, in case that has not been closed yet.
    round = OpenRound(name, number, state.now, state.height, due=progress.ready_at)
    ledger.put(Freeze(state.now, name))
    windows.seat_phase(state, round, pb.PHASE_VALIDATE, validators)
    windows.begin_phase(state, round, pb.PHASE_SUBMIT, agents)


def _check_next_round(state: State, progress: Progress, number: int) -> None:
    name, expected = progress.schema, progress.closed_rounds + 1
    if number != expected:
        raise _out_of_phase(f"the next round of {name} is {expected}, not {number}")
    if (wait := progress.ready_at - state.now) > 0:
        raise _out_of_phase(f"round {number} of {name} may open in {wait} ms")
    if state.ledger.get(Approved, name, 0):
        raise _out_of_phase(f"round {number} of {name} may open once its admins' change is made")


def _check_first_sealer(state: State, schema: Terms, author: Address) -> None:
    stake, least = money.held(state.ledger, author, Pool.STAKED), schema.rules.min_stake
    if stake < least:
        cause = f"a seat in {schema.name} counts with a stake of {least}; the stake is {stake}"
        raise Rejected(Reason.NOT_SEATED, cause)
    money.require_balance(state.ledger, author, state.parameters.bond(stake), verb=_LOCKING)


def _round_at(state: State, name: str, number: int, phase: int, window: int) -> OpenRound:
    round = state.ledger.get(OpenRound, name)
    if round is None:
        progress_of(state.ledger, name)
        raise _out_of_phase(f"{name} has no open round")
    here, wanted = (round.number, round.phase, round.window), (number, phase, window)
    if here != wanted:
        raise _out_of_phase(f"{name} is at {_describe(*here)}, not at {_describe(*wanted)}")
    return round


def _awaited_turn(state: State, round: OpenRound, author: Address) -> Turn:
    turn = state.ledger.get(Turn, round.schema, round.phase, author)
    where = f"{_describe(round.number, round.phase, round.window)} of {round.schema}"
    if turn is None:
        cause = f"{author} has no seat in {where}: seats and stake freeze when a round opens"
        raise Rejected(Reason.NOT_SEATED, cause)
    if round.window == pb.WINDOW_OPEN and not turn.seal:
        raise _out_of_phase(f"{author} sealed nothing to open in {where}")
    if turn.status != windows.awaited_status(round):
        raise Rejected(Reason.ALREADY_ACTED, f"{author} has already acted in {where}")
    return turn


def _accept_prior(state: State, round: OpenRound, content: bytes) -> bytes:
    prior, shape = Prior.decode(content), terms_of(state.ledger, round.schema).shape
    if prior.shape != shape:
        cause = f"malformed prior: its shape is {prior.shape}, and the schema's is {shape}"
        raise Rejected(Reason.MALFORMED_PRIOR, cause)
    state.ledger.put(StoredPrior(prior.id, prior.data))
    return prior.id


def _accept_ballot(state: State, round: OpenRound, content: bytes) -> bytes:
    state.version.dialect.decode(pb.Ballot, content, Reason.MALFORMED_BALLOT)
    ballot = pb.Ballot.FromString(content)
    gains = ballot.gains
    expected = len(STRENGTHS)
    if round.phase == pb.PHASE_VALIDATE:
        expected = lookups.count_turns(state.ledger, round.schema, pb.PHASE_SUBMIT, pb.ACT_OPENED)
        if len(gains) != expected:  # a ballot is not refused on the word of an unchecked row
            expected = len(windows.opened(state.ledger, round, pb.PHASE_SUBMIT))
    if len(gains) != expected:
        cause = f"the ballot has {len(gains)} gains, and a complete one has {expected}"
        raise Rejected(Reason.MALFORMED_BALLOT, cause)
    if (largest := max(map(abs, gains))) > state.parameters.max_gain:
        cause = f"the ballot has a gain of {largest}; the limit is {state.parameters.max_gain}"
        raise Rejected(Reason.MALFORMED_BALLOT, cause)
    if ballot.work or ballot.checks:
        _check_work(round, ballot)
    return content


def _check_work(round: OpenRound, ballot: pb.Ballot) -> None:
    is_complete = (len(ballot.work), len(ballot.checks)) == (len(ballot.gains), CHECKS)
    if (
        round.phase != pb.PHASE_VALIDATE
        or not is_complete
        or max(map(abs, ballot.checks)) > MAX_CHECK
    ):
        cause = f"a ballot of scores may have a verdict for each prior, with {CHECKS} checks"
        raise Rejected(Reason.MALFORMED_BALLOT, f"{cause} of at most {MAX_CHECK}")


def _describe(number: int, phase: int, window: int) -> str:
    phase_name = wire.label(pb.Phase.DESCRIPTOR, phase)
    return f"round {number} ({phase_name}, {wire.label(pb.Window.DESCRIPTOR, window)} window)"


def _out_of_phase(cause: str) -> Rejected:
    return Rejected(Reason.OUT_OF_PHASE, cause)
