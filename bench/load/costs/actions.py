"""What it costs to verify and check each kind of transaction."""

from dataclasses import replace
from functools import partial
from typing import Any

from bench.load import largest
from bench.load.costs.meter import Meter, Work
from bench.load.filled import SCHEMA, FilledLedger, schema_of_shape
from priorchain import Amount
from priorchain import v1 as pb
from priorchain.chain import transactions, wire
from priorchain.chain.keys import Key
from priorchain.node.consensus.mempool import URGENT, Mempool
from priorchain.node.protocol import execution, terms
from priorchain.node.protocol.blocks import next_state
from priorchain.simulation.chain import LocalChain
from priorchain_ledger import money
from priorchain_ledger.ledger import Ledger
from priorchain_ledger.records import Operator

FILLER = transactions.MAX_TRANSACTION_BYTES - 400  # bytes, in the largest transaction
_FIRST_SEAL = {"schema": SCHEMA, "round": 1, "phase": pb.PHASE_SUBMIT, "digest": bytes(32)}


def checking(filled: FilledLedger, raw: bytes) -> Work:
    """As `Machine.check` does, but on a fresh draft each time, so that it can be repeated.

    The work returns the bytes of state that the action paid for, beyond its own.
    """
    fees = filled.genesis.parameters

    def work() -> int:
        head, genesis = filled.machine.head, filled.genesis
        draft = Ledger(filled.machine._committed)  # whose cache is as warm as in a node
        state = next_state(draft, genesis, head)
        transaction = transactions.verify(raw, genesis.chain_id)
        execution.check_body(state, transaction)
        rent = execution.rehearse(state, transaction).fee - fees.transaction_fee(len(raw))
        return rent // fees.fee_per_byte

    return work


def transfer(filled: FilledLedger) -> bytes:
    """From an account that sends nothing else, so that it stays valid."""
    sender, recipient = filled.fund(2)
    return LocalChain.sign(filled, sender, transfer={"recipient": recipient.address, "amount": 1})


class _Trials:
    def __init__(self, filled: FilledLedger, meter: Meter) -> None:
        self.filled, self.meter = filled, meter

    def raw(self, name: str, raw: bytes, refusal: str = "", **options: Any) -> None:
        self.meter.measure(name, checking(self.filled, raw), len(raw), refusal, **options)

    def action(self, key: Key, remark: str = "", refusal: str = "", **action: Any) -> None:
        """It is never committed, so it takes the nonce from the ledger."""
        name = f"`{next(iter(action))}`{remark and ', '}{remark}"
        self.raw(name, LocalChain.sign(self.filled, key, **action), refusal)


def measure(filled: FilledLedger, meter: Meter) -> None:
    trials, (newcomer,) = _Trials(filled, meter), filled.fund(1)
    _envelopes(trials, newcomer)
    _money_and_keys(trials, newcomer)
    _schemas(trials)
    _seats(trials)
    _full_queue(trials)
    _first_seal_without_a_bond(trials)
    largest.play(filled, partial(_turns, trials))


def _envelopes(trials: _Trials, key: Key) -> None:
    filled = trials.filled
    trials.action(key, transfer={"recipient": filled.faucet.address, "amount": 1})
    raw = LocalChain.sign(filled, key, store_basis_part={"data": bytes(FILLER)})
    trials.raw("`store_basis_part`", raw)
    trials.raw("The same, forged", raw[:-1] + bytes([raw[-1] ^ 1]), "BAD_SIGNATURE")
    trials.raw("The same, too long", raw + bytes(400), "TOO_LARGE")
    action = b"\x0a\x00\x12\x00" * (FILLER // 4)  # each replaces the one before
    field = wire.encode(pb.Seal(digest=action))  # which has the number of a body's action
    body = transactions.build_body(key, pb.Action(), b"") + field
    raw = transactions.sign(key, filled.genesis.chain_id, 0, body)
    trials.raw("260,000 actions in one body", raw, "UNDECODABLE")


def _money_and_keys(trials: _Trials, newcomer: Key) -> None:
    filled, long = trials.filled, "é" * (FILLER // 2)
    plain, full = filled.agents[:2]  # the second has every unbonding and operating key
    operator = filled.read(lambda ledger: ledger.scan(Operator, full.address))[0].operator
    trials.action(plain, "", "BAD_ADDRESS", transfer={"recipient": long, "amount": 1})
    trials.action(newcomer, register={"name": "n" * 40})
    trials.action(newcomer, "", "BAD_NAME", register={"name": long})
    trials.action(plain, stake={"amount": 1})
    trials.action(plain, "", "BALANCE_TOO_LOW", stake={"amount": 2**64 - 1})
    trials.action(plain, unstake={"amount": 1})
    trials.action(full, "", "LIMIT_REACHED", unstake={"amount": 1})
    trials.action(plain, authorise={"operator": newcomer.address})
    trials.action(full, "", "LIMIT_REACHED", authorise={"operator": newcomer.address})
    trials.action(full, revoke={"operator": operator})
    trials.action(full, "", "NOT_FOUND", revoke={"operator": newcomer.address})
    trials.action(plain, fund={"schema": SCHEMA, "amount": 1})
    trials.action(plain, "", "NOT_FOUND", fund={"schema": long, "amount": 1})


def _schemas(trials: _Trials) -> None:
    filled, schema = trials.filled, largest.schema(trials.filled, "new")
    for remark, refusal, definition, suffix in [
        ("", "", schema, b""),
        (
            "short, for the largest bank",
            "",
            replace(schema_of_shape(2_016, 1_024), name="new"),
            b"",
        ),
        ("", "NOT_FOUND", replace(schema, basis_parts=(bytes(32),)), b""),
        (
            "only allow-lists",
            "NOT_FOUND",
            replace(schema, candidates=(0,), candidate_text=("",), basis_parts=(bytes(32),)),
            b"",
        ),
        (
            "262,000 empty addresses",
            "BAD_SCHEMA",
            replace(schema_of_shape(1, 1), name="new"),
            b"\x5a\x00" * 262_000,
        ),
    ]:
        data = wire.encode(definition.to_wire()) + suffix
        trials.action(filled.agents[0], remark, refusal, create_schema={"definition": data})


def _seats(trials: _Trials) -> None:
    filled, seat = trials.filled, {"schema": SCHEMA, "role": pb.ROLE_AGENT}
    rich, (stranger,) = filled.faucet, filled.fund(1)
    for key, name, stake in [(rich, "rich", 500), (stranger, "stranger", 100)]:
        staking = {"amount": Amount.tokens(stake)}
        filled.commit([filled.sign(key, register={"name": name}), filled.sign(key, stake=staking)])
    trials.action(rich, "displacing one of 256", join=seat)
    trials.action(filled.agents[0], leave=seat)
    trials.action(rich, "", "NOT_SEATED", leave=seat)
    trials.action(stranger, "", "NOT_AUTHORISED", join=seat)
    raw = LocalChain.sign(filled, stranger, join=seat)
    trials.raw("The same, not in the cache", raw, "NOT_AUTHORISED", forget=terms.CACHE.clear)
    full = seat | {"schema": largest.MANY_ROUNDS}
    trials.action(stranger, "with every seat taken", "STAKE_TOO_LOW", join=full)
    trials.action(rich, "displacing one of 100", register_node=largest.new_node(filled, rich))
    trials.action(stranger, "", "STAKE_TOO_LOW", register_node=largest.new_node(filled, stranger))


def _full_queue(trials: _Trials) -> None:
    """The queue's entries are copies of one seal: only their number matters here."""
    filled = trials.filled
    raw = LocalChain.sign(filled, filled.agents[0], seal=_FIRST_SEAL)
    pool = Mempool(filled.machine)
    entry = pool._entry(transactions.verify(raw, filled.genesis.chain_id))
    pool._poorest_first = [entry] * URGENT.max_transactions
    pool.counts[URGENT] = URGENT.max_transactions

    def work() -> int:
        return pool.add(transactions.verify(raw, filled.genesis.chain_id))

    trials.meter.measure("`seal`, behind 5,000 turns", work, len(raw), "MEMPOOL_FULL")


def _first_seal_without_a_bond(trials: _Trials) -> None:
    filled, agent = trials.filled, trials.filled.agents[-1]
    spare = filled.read(money.held, agent.address, money.Pool.FREE) - Amount.tokens(1)

    def pay(sender: Key, recipient: Key) -> None:
        payment = {"recipient": recipient.address, "amount": spare}
        filled.commit([filled.sign(sender, transfer=payment)])

    pay(agent, filled.faucet)
    trials.action(agent, "the round's first", "BALANCE_TOO_LOW", seal=_FIRST_SEAL)
    pay(filled.faucet, agent)


def _turns(trials: _Trials, window: str, raws: list[bytes]) -> None:
    """Each window's turns are tried before they are committed."""
    filled, turn = trials.filled, {"schema": SCHEMA, "round": 1}
    if window == "submit, seal":
        trials.raw("`seal`, the round's first", raws[0])
        filled.commit([raws.pop(0)])
        trials.raw("`seal`", raws[0])
        trials.action(filled.agents[1], pass_round=turn)
        trials.action(filled.agents[0], "", "ALREADY_ACTED", pass_round=turn)
    elif window == "submit, open":
        trials.raw("`open`, a prior", raws[0])
        other = turn | {"phase": pb.PHASE_SUBMIT, "salt": bytes(16), "content": bytes(FILLER)}
        trials.action(filled.agents[0], "", "SEAL_MISMATCH", open=other)
    elif window == "validate, open":
        trials.raw("`open`, a ballot", raws[0])
    filled.commit(raws)
