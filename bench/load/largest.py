"""A ledger in which everything is as large as the default limits allow."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bench.load.filled import RANDOM, SCHEMA, FilledLedger, schema_of_shape
from priorchain import Address, Amount
from priorchain.chain import transactions, wire
from priorchain.chain.keys import Key
from priorchain.chain.parameters import Parameters
from priorchain.node.views.paging import MAX_PAGE
from priorchain.priors import Prior, Schema
from priorchain_ledger.money import MAX_UNBONDINGS
from priorchain_ledger.operators import MAX_OPERATORS

LIMITS = Parameters()
AGENTS, VALIDATORS = LIMITS.max_agent_seats, LIMITS.max_validator_seats
SHAPE = (127, LIMITS.max_candidates)
OLD_BANKS, OLD_BANK_ROUNDS = "old-banks", 15  # so that one of them is the sum of 14 aggregates
MANY_ROUNDS, CHARTED_ROUNDS = "many-rounds", 40


def any_address() -> Address:
    return Address.of(RANDOM.bytes(32))


def schema(filled: FilledLedger, name: str, **rules: Any) -> Schema:
    """Full allow-lists, and texts that fill the transaction."""
    strangers = [any_address() for _ in range(LIMITS.max_allowed - AGENTS - VALIDATORS - 1)]
    members = [key.address for key in (filled.faucet, *filled.agents, *filled.validators)]
    return replace(
        schema_of_shape(*SHAPE, **rules),
        name=name,
        candidate_text=tuple(f"é{number:020}" for number in range(SHAPE[1])),
        allowed_agents=(*strangers, *members),
        allowed_validators=(*strangers, *members),
    )


def enrol(filled: FilledLedger) -> None:
    """The stakes differ by a few units, so that rounding the weights settles no vote."""
    filled.enrol(AGENTS, VALIDATORS, stakes=(Amount.tokens(200), Amount.tokens(200) + 100))


def seat(filled: FilledLedger) -> None:
    enrol(filled)
    filled.add_schema(schema(filled, SCHEMA))


def tied_priors(count: int) -> list[Prior]:
    """In opposite pairs. Each has a few zeros, so the two signs need a count each."""
    priors = []
    while len(priors) < count:
        plus = np.frombuffer(RANDOM.bytes(SHAPE[0] * SHAPE[1] // 8), np.uint8)
        bitmaps = np.stack([plus, ~plus])
        bitmaps[:, 0] = 0
        for sides in (bitmaps, bitmaps[::-1]):
            priors.append(Prior.from_bitmaps(sides, RANDOM.integers(1, 9_000, SHAPE[0]), SHAPE[1]))
    return priors[:count]


def unrelated_priors(count: int, shape: tuple[int, int], density: float) -> list[Prior]:
    """No two have the same signs, apart from the first, so that the aggregate is not empty."""
    size, priors = shape[0] * shape[1], []
    for _ in range(count):
        is_set = RANDOM.random(size, np.float32) < density
        is_set[0] = True
        positions = np.flatnonzero(is_set)
        entries = 2 * positions + RANDOM.integers(0, 2, len(positions)) * (positions > 0)
        priors.append(Prior.from_entries(entries, RANDOM.integers(1, 9_000, shape[0]), shape[1]))
    return priors


def play(
    filled: FilledLedger, send: Callable[[str, list[bytes]], None] | None = None
) -> dict[str, list[float]]:
    most = (LIMITS.max_gain, LIMITS.max_gain + 1)  # the longest ballots, and equal qualities
    return filled.play(SCHEMA, tied_priors(AGENTS), most, send)


def add_old_banks(filled: FilledLedger) -> None:
    filled.add_schema(schema(filled, OLD_BANKS, agent_seats=1, validator_seats=1))
    for _ in range(OLD_BANK_ROUNDS):
        filled.play(OLD_BANKS, tied_priors(1))


def add_many_rounds(filled: FilledLedger) -> None:
    filled.add_schema(replace(schema_of_shape(2, 64), name=MANY_ROUNDS))
    for _ in range(CHARTED_ROUNDS):
        filled.play(MANY_ROUNDS, gains=(LIMITS.max_gain // 2, LIMITS.max_gain))


def fill_the_lists(filled: FilledLedger) -> None:
    """A page of the largest schemas, every node seat, and accounts with all that they may have."""
    members, largest = filled.agents + filled.validators, schema(filled, "")
    definitions = (replace(largest, name=f"z{number}").to_wire() for number in range(MAX_PAGE))
    filled.commit(
        filled.sign(key, create_schema={"definition": wire.encode(definition)})
        for key, definition in zip(members, definitions, strict=False)
    )
    owners = members[: LIMITS.max_nodes - 1]
    filled.commit(filled.sign(key, register_node=new_node(filled, key)) for key in owners)
    for _ in range(MAX_UNBONDINGS):
        filled.commit(filled.sign(key, unstake={"amount": 1}) for key in members[1:])
    # Last, so that the latest blocks are full of small transactions.
    filled.commit(
        filled.sign(key, authorise={"operator": any_address()})
        for key in members[1:]
        for _ in range(MAX_OPERATORS)
    )


def new_node(filled: FilledLedger, owner: Key) -> dict[str, bytes]:
    key, consent = Key.generate(), transactions.node_consent(filled.genesis.chain_id, owner.address)
    return {"node_key": key.public, "signature": key.sign(consent)}
