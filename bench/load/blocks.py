"""The slowest blocks that a chain accepts, each packed as a hostile proposer would pack it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

from bench.load import largest
from bench.load.filled import SCHEMA, FilledLedger, new_ledger, print_table, schema_of_shape
from priorchain import Amount
from priorchain import v1 as pb
from priorchain.chain import transactions, wire
from priorchain.chain.keys import Key
from priorchain.node.protocol import banks, terms
from priorchain.node.protocol.schemas import progress_of
from priorchain.priors import Prior, Schema
from priorchain.priors.median import load_kernels
from priorchain.priors.schema import Origin, split_basis
from priorchain_ledger.hashing import sha256
from priorchain_ledger.money import MAX_UNBONDINGS

FILLER = transactions.MAX_TRANSACTION_BYTES - 400
FULL = largest.LIMITS.max_block_transactions
SMALL_ROUNDS, FULL_SCHEMAS, LARGE_SCHEMAS = 1_000, 40, 100

Row = tuple[str, list[float]]
Actions = Iterable[dict[str, Any]]


def main() -> None:
    load_kernels()  # as a node does when it starts
    with new_ledger() as filled:
        rows = (
            row for part in (_money, _rounds, _admins, _schemas, _seats) for row in part(filled)
        )
        print_table(["Block", "Slowest, CPU s"], ([name, f"{max(t):.2f}"] for name, t in rows))


def _timed(filled: FilledLedger, work: Callable[[], object]) -> list[float]:
    first = len(filled.block_cpu_seconds)
    work()
    return filled.block_cpu_seconds[first:]


def _from_faucet(filled: FilledLedger, actions: Actions, refusal: str = "") -> list[float]:
    raws = [filled.sign(filled.faucet, **action) for action in actions]
    return _timed(filled, lambda: filled.commit(raws, refusal))


def _creation(schema: Schema, name: str) -> dict[str, Any]:
    return {"create_schema": {"definition": wire.encode(replace(schema, name=name).to_wire())}}


def _first_seal(name: str) -> dict[str, Any]:
    return {"seal": {"schema": name, "round": 1, "phase": pb.PHASE_SUBMIT, "digest": bytes(32)}}


def _money(filled: FilledLedger) -> Iterator[Row]:
    largest.enrol(filled)
    _from_faucet(filled, [{"register": {"name": "faucet"}}, {"stake": {"amount": 100 * 10**6}}])
    owners = filled.agents[: largest.LIMITS.max_nodes - 1]
    filled.commit(filled.sign(key, register_node=largest.new_node(filled, key)) for key in owners)
    payments = ({"recipient": largest.any_address(), "amount": 1} for _ in range(FULL))
    yield "Transfers to new accounts", _from_faucet(filled, ({"transfer": p} for p in payments))
    parts = ({"store_basis_part": {"data": bytes([n]) * FILLER}} for n in range(8))
    yield "Basis parts", _from_faucet(filled, parts)
    body = wire.encode(pb.Seal(digest=b"\x0a\x00\x12\x00" * (FILLER // 4)))
    body = transactions.build_body(filled.faucet, pb.Action(), b"") + body
    raws = [transactions.sign(filled.faucet, filled.genesis.chain_id, n, body) for n in range(7)]
    yield "Bodies of 260,000 actions", _timed(filled, lambda: filled.commit(raws, "UNDECODABLE"))
    for _ in range(MAX_UNBONDINGS):
        _from_faucet(filled, [{"unstake": {"amount": 1}}])
    unstakes = [{"unstake": {"amount": 1}}] * FULL
    yield "Unstakes past the limit", _from_faucet(filled, unstakes, "LIMIT_REACHED")
    nodes = [{"register_node": largest.new_node(filled, filled.faucet)}] * FULL
    yield "Nodes with every seat taken", _from_faucet(filled, nodes, "STAKE_TOO_LOW")


def _rounds(filled: FilledLedger) -> Iterator[Row]:
    filled.add_schema(
        replace(largest.schema(filled, SCHEMA), admins=(filled.faucet.address,), approvals=1)
    )
    yield "A round of 256 tied priors of 127 × 16,384", _timed(filled, lambda: largest.play(filled))
    for shape, density in [((2_016, 1_024), 0.06), ((2_015, 1_024), 0.03), ((2_049, 1), 1.0)]:
        filled.add_schema(replace(schema_of_shape(*shape), name=(name := f"n{shape[0]}")))
        priors = largest.unrelated_priors(largest.AGENTS, shape, density)
        title = f"A round of 256 priors of {shape[0]:,} × {shape[1]:,}, {density:.0%} full"
        yield title, _played(filled, name, priors)
    name = "dense"
    filled.add_schema(replace(schema_of_shape(*largest.SHAPE, agent_seats=1), name=name))
    yield "Rounds that add to a full bank", _played(filled, name, largest.tied_priors(1), times=2)


def _played(filled: FilledLedger, name: str, priors: list[Prior], times: int = 1) -> list[float]:
    return _timed(filled, lambda: [filled.play(name, priors) for _ in range(times)])


def _admins(filled: FilledLedger) -> Iterator[Row]:
    progress = filled.read(progress_of, "dense")
    origin = Origin("dense", progress.last_accepted, progress.bank_id)
    schema = replace(
        schema_of_shape(*largest.SHAPE, agent_seats=1),
        origin=origin,
        admins=(filled.faucet.address,),
        approvals=1,
    )
    copies = (_creation(schema, f"copy{n}") for n in range(3))
    yield "Schemas that carry a full bank over", _from_faucet(filled, copies)
    filled.add_schema(replace(schema, name="undone"))
    filled.play("undone", largest.tied_priors(1))
    parts = split_basis(filled.read(banks.encoded_as_of, "undone", 0))
    _from_faucet(filled, ({"store_basis_part": {"data": part}} for part in parts))
    change = {"rollback": {"round": 0, "bank_parts": list(map(sha256, parts))}}
    proposal = {"propose": {"schema": "undone", "number": 1, "change": change}}
    times = _from_faucet(filled, [proposal]) + _timed(filled, lambda: filled.commit([]))
    yield "A rollback to a full bank", times


def _schemas(filled: FilledLedger) -> Iterator[Row]:
    large, tiny = largest.schema(filled, ""), schema_of_shape(1, 1, window_ms=1_000)
    lists = replace(large, candidates=(0,), candidate_text=("",))
    for title, schema, count in [
        ("Short schemas with the largest bank", schema_of_shape(2_016, 1_024), 150),
        ("Schemas that are all allow-lists", lists, 45),
        ("The largest schemas", large, LARGE_SCHEMAS),
        ("The smallest schemas", tiny, SMALL_ROUNDS),
    ]:
        prefix = title.split()[1]
        yield title, _from_faucet(filled, (_creation(schema, f"{prefix}{n}") for n in range(count)))


def _seats(filled: FilledLedger) -> Iterator[Row]:
    terms.CACHE.clear()
    large = islice(cycle(range(LARGE_SCHEMAS)), FULL)
    strangers = ({"pass_round": {"schema": f"largest{n}"}} for n in large)
    yield "Turns in large schemas, uncached", _from_faucet(filled, strangers, "OUT_OF_PHASE")
    joins = [{"join": {"schema": "n2049", "role": pb.ROLE_AGENT}}] * FULL
    yield "Joins with every seat taken", _from_faucet(filled, joins, "STAKE_TOO_LOW")

    names = [f"full{n}" for n in range(FULL_SCHEMAS)]
    for name in names:
        filled.add_schema(replace(schema_of_shape(1, 1, window_ms=1_000), name=name))
    opener: Key = filled.agents[0]
    grant = {"recipient": opener.address, "amount": Amount.tokens(25 * FULL_SCHEMAS)}
    _from_faucet(filled, [{"transfer": grant}])
    seals = [filled.sign(opener, **_first_seal(name)) for name in names]
    yield "Seals that each open a round of 320 seats", _timed(filled, lambda: filled.commit(seals))
    yield "Those rounds' windows, all due", _timed(filled, lambda: filled.close_rounds(names))

    names, stake = [f"smallest{n}" for n in range(SMALL_ROUNDS)], Amount.tokens(100)
    seats = ({"join": {"schema": name, "role": role}} for name in names for role in (1, 2))
    _from_faucet(filled, [{"stake": {"amount": stake}}, *seats])
    yield "Seals that each open a small round", _from_faucet(filled, map(_first_seal, names))
    yield "Those rounds' windows, all due", _timed(filled, lambda: filled.close_rounds(names))
