"""Moving to the next protocol version, once the owners of 5/6 of the voting power have signalled.

Each signal names the earliest height that its owner accepts. The start follows from the signals
alone and is never stored, so a node that is updated at any moment finds the same one.

A version's first block is a *fence*: it has one marker more than a block may have transactions.
Release 0.1 knows nothing of versions, but refuses such a block before it writes anything. So it
stops with a sound ledger, and carries on from there once it is updated.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace

from priorchain import v1 as pb
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import node_id
from priorchain.chain.signals import ADDRESS_START, Signal
from priorchain.node.protocol import versions
from priorchain.node.protocol.state import State
from priorchain_ledger import Address
from priorchain_ledger.ledger import Committed, Reader
from priorchain_ledger.records import Era, Node, Operator, Power

_AMONG = "IN (SELECT value FROM json_each(?))"
_OWNERS = f"SELECT public_key, owner FROM node WHERE id {_AMONG}"
_SIGNALS = f"WHERE account {_AMONG} AND operator BETWEEN ? AND ?"


def fence(state: State) -> list[bytes]:
    """What the block at the state's height should hold, if a version is due to start with it."""
    start = start_height(state.ledger, state.genesis, state.version.number + 1)
    if start is None or state.height < start:
        return []
    version = versions.require(state.version.number + 1, state.height)
    return [b"%d" % version.number] * (state.parameters.max_block_transactions + 1)


def is_fence(block: pb.Block, genesis: Genesis) -> bool:
    """For a block that was committed. Its markers are no transactions."""
    return len(block.transactions) > genesis.parameters.max_block_transactions


def begin(state: State, number: int) -> State:
    state.ledger.put(Era(number, state.height))
    return replace(state, version=versions.require(number, state.height))


def start_height(ledger: Reader, genesis: Genesis, version: int) -> int | None:
    """The first height that enough of the power accepts, and with it the orderer, if any."""
    powers = ledger.scan(Power)
    return _start(_signals(ledger, genesis, powers, version), sum(one.power for one in powers))


def describe(ledger: Committed, genesis: Genesis, height: int) -> pb.Upgrade:
    """As of the committed block at that height."""
    era, powers = versions.era(ledger), ledger.scan(Power)
    signals = _all_signals(ledger, genesis, powers, era.version + 1)
    total = sum(entry.power for entry in powers)
    start = _start(signals, total)
    return pb.Upgrade(
        version=era.version,
        since_height=era.since,
        newest_version=max(versions.VERSIONS),
        next_version=era.version + 1,
        total_power=total,
        signalled_power=sum(signal.power for signal in signals if signal.HasField("height")),
        needed_power=total - total // 6,
        start_height=None if start is None else max(start, height + 1),
        delay_blocks=genesis.parameters.upgrade_delay_blocks,
        height=height,
        signals=signals,
    )


def _start(signals: Iterable[pb.Signal], total_power: int) -> int | None:
    spare = total_power // 6
    accepted, earliest = [], 0
    for signal in signals:
        if signal.HasField("height"):
            accepted.append((signal.height, signal.power))
            earliest = max(earliest, signal.height if signal.required else 0)
        elif signal.required or (spare := spare - signal.power) < 0:
            return None
    for height, power in sorted(accepted, reverse=True):
        if (spare := spare - power) < 0:
            return max(height, earliest)
    return None


def _voters(genesis: Genesis, powers: list[Power]) -> tuple[dict[bytes, int], list[bytes]]:
    """The power of each node that has a say, and the key of the orderer, if any."""
    # Anyone can register a node, and on the embedded engine that must not be a way to stop it.
    orderer = list(genesis.node_keys[:1]) if genesis.engine == "embedded" else []
    return dict.fromkeys(orderer, 0) | {one.public_key: one.power for one in powers}, orderer


def _all_signals(
    ledger: Committed, genesis: Genesis, powers: list[Power], version: int
) -> list[pb.Signal]:
    """What `_signals` gives, in two statements. A block stops at the first few who are silent."""
    voters, orderer = _voters(genesis, powers)
    owners = dict(ledger.select(_OWNERS, json.dumps([node_id(key) for key in voters])))
    heights: dict[str, int] = {}
    bounds = (json.dumps(list(owners.values())), ADDRESS_START, f"{ADDRESS_START}~")
    for entry in ledger.each(Operator, _SIGNALS, *bounds):
        signal = Signal.read(entry.operator)
        if signal and signal.version == version:
            heights[entry.account] = max(signal.height, heights.get(entry.account, 0))
    return [
        pb.Signal(
            owner=owners[key], power=power, height=heights.get(owners[key]), required=key in orderer
        )
        for key, power in voters.items()
    ]


def _signals(
    ledger: Reader, genesis: Genesis, powers: list[Power], version: int
) -> Iterator[pb.Signal]:
    voters, orderer = _voters(genesis, powers)
    for key, power in voters.items():
        (node,) = ledger.scan(Node, node_id(key))
        height = _signalled(ledger, node.owner, version)
        yield pb.Signal(owner=node.owner, power=power, height=height, required=key in orderer)


def _signalled(ledger: Reader, owner: Address, version: int) -> int | None:
    signals = (Signal.read(entry.operator) for entry in ledger.scan(Operator, owner))
    return max((s.height for s in signals if s and s.version == version), default=None)
