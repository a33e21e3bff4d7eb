"""One transaction: its nonce and fee, its action, and its receipt."""

from priorchain import v1 as pb
from priorchain.chain.transactions import MAX_LIFETIME_MS, Verified, is_turn
from priorchain.node.protocol import nodes, pools, proposals, schemas, seats, turns
from priorchain.node.protocol.state import State
from priorchain_ledger import Address, Amount, Reason, Rejected, identities, money, operators
from priorchain_ledger.ledger import Reader
from priorchain_ledger.records import Nonce, Operator, Receipt


def next_nonce(ledger: Reader, signer: Address) -> int:
    nonce = ledger.get(Nonce, signer)
    return nonce.next if nonce else 0


def check_body(state: State, transaction: Verified) -> None:
    """Refuse what the version in force cannot read, and what has expired."""
    if transaction.dialect is not state.version.dialect:
        state.version.dialect.decode(pb.Body, transaction.body)
    if transaction.expires and not 0 <= transaction.expires - state.now <= MAX_LIFETIME_MS:
        times = f"it expires at running time {transaction.expires}, and that is now {state.now}"
        if transaction.expires < state.now:
            raise Rejected(Reason.EXPIRED, f"the transaction has expired: {times}")
        raise Rejected(Reason.BAD_ARGUMENT, f"the expiry is more than an hour ahead: {times}")


def execute(state: State, transaction: Verified) -> Receipt:
    """Run it in a block. If it cannot pay, raise; if its action is refused, the fee is kept."""
    if transaction.signer != transaction.account:
        # An operating key pays for no refusal, or it could burn its owner's balance on them.
        return rehearse(state, transaction)
    action = transaction.action
    fee = _charge(state, transaction, action)
    try:
        return state.ledger.atomically(_complete, state, transaction, action, fee)
    except Rejected as rejected:
        return _issue_receipt(state, transaction, fee, rejected)


def rehearse(state: State, transaction: Verified) -> Receipt:
    """Run it whole or not at all. Any refusal is raised, so a mistake costs its sender nothing."""
    return state.ledger.atomically(_run, state, transaction, transaction.action)


def _run(state: State, transaction: Verified, action: pb.Action) -> Receipt:
    return _complete(state, transaction, action, _charge(state, transaction, action))


def _charge(state: State, transaction: Verified, action: pb.Action) -> Amount:
    account, signer, nonce = transaction.account, transaction.signer, transaction.nonce
    if signer != account:
        _check_operator(state.ledger, transaction, action)
    expected = next_nonce(state.ledger, signer)
    if nonce != expected:
        reason = Reason.NONCE_USED if nonce < expected else Reason.NONCE_AHEAD
        raise Rejected(reason, f"the next nonce of {signer} is {expected}, not {nonce}")
    fee = state.parameters.transaction_fee(len(transaction.raw))
    if action.HasField("unstake") and state.version.stake_pays_to_unstake:
        # It comes out of the sum that is unstaked, so that the whole stake can be asked for.
        advanced = money.advance(state.ledger, account, fee)
        action.unstake.amount = max(action.unstake.amount - advanced, 0)
    money.spend(state.ledger, account, fee, target=money.BURNED, verb="pay a fee of")
    state.ledger.put(Nonce(signer, nonce + 1))
    return fee


def _complete(state: State, transaction: Verified, action: pb.Action, fee: Amount) -> Receipt:
    if size := state.version.stored_bytes(state, action):
        rent = Amount(size * state.parameters.fee_per_byte)
        verb = f"store {size:,} bytes for a fee of"
        money.spend(state.ledger, transaction.account, rent, target=money.BURNED, verb=verb)
        fee += rent
    return _issue_receipt(state, transaction, fee, _act(state, transaction, action))


def _check_operator(ledger: Reader, transaction: Verified, action: pb.Action) -> None:
    account, signer = transaction.account, transaction.signer
    if ledger.get(Operator, account, signer) is None:
        raise Rejected(Reason.NOT_AUTHORISED, f"{signer} may not sign for {account}")
    if not is_turn(action):
        cause = f"{signer} is an operating key of {account}: it may only seal, open and pass"
        raise Rejected(Reason.NOT_AUTHORISED, cause)


def _act(state: State, transaction: Verified, action: pb.Action) -> Rejected | None:
    """The version's dialect has already refused the actions that it does not have."""
    ledger, account = state.ledger, transaction.account
    match action.WhichOneof("kind"):
        case "transfer":
            recipient = Address.parse(action.transfer.recipient)
            money.transfer(ledger, account, recipient, _positive(action.transfer.amount))
        case "register":
            identities.register(ledger, transaction.public_key, action.register.name)
        case "stake":
            money.stake(ledger, account, _positive(action.stake.amount))
        case "unstake":
            money.unstake(ledger, account, _positive(action.unstake.amount), state.now)
        case "store_basis_part":
            schemas.store_basis_part(ledger, action.store_basis_part.data)
        case "create_schema":
            schemas.create(state, account, action.create_schema.definition)
        case "fund":
            pools.fund(state, account, action.fund.schema, _positive(action.fund.amount))
        case "join":
            seats.join(ledger, account, action.join.schema, action.join.role)
        case "leave":
            seats.leave(ledger, account, action.leave.schema, action.leave.role)
        case "seal":
            turns.seal(state, account, action.seal)
        case "pass_round":
            turns.pass_round(state, account, action.pass_round)
        case "open":
            return turns.open_seal(state, account, action.open)
        case "register_node":
            nodes.register(state, account, action.register_node)
        case "authorise":
            operators.authorise(ledger, account, Address.parse(action.authorise.operator))
        case "revoke":
            operators.revoke(ledger, account, Address.parse(action.revoke.operator))
        case "unjail":
            nodes.unjail(state, account)
        case "propose":
            return proposals.propose(state, account, action.propose)
        case "approve":
            proposals.approve(state, account, action.approve)
        case _:
            raise Rejected(Reason.UNDECODABLE, "the transaction has no action")
    return None


def _issue_receipt(
    state: State, transaction: Verified, fee: Amount, refusal: Rejected | None
) -> Receipt:
    reason, message = (refusal.code, str(refusal)) if refusal else ("", "")
    receipt = Receipt(transaction.id, state.height, fee, reason, message, transaction.expires)
    state.ledger.put(receipt)
    return receipt


def _positive(units: int) -> Amount:
    if units == 0:
        raise Rejected(Reason.BAD_AMOUNT, "the amount must be more than zero")
    return Amount(units)
