"""Voting power that follows stake only as fast as is safe, and jail for nodes that sign nothing.

CometBFT halts for good once a third of the power is silent, and no later block can mend that. So
a newcomer starts with a power of 1, power grows only while its node signs, and no change may bring
the silent nodes to a third.
"""

from collections.abc import Sequence

from priorchain.chain.keys import node_id
from priorchain.node.protocol import nodes
from priorchain.node.protocol.state import State
from priorchain_ledger.records import Absence, Power

# In one block, the total may grow by this part of itself. Untried newcomers hold no more than that.
_GROWTH = 32


def follow_signers(state: State, signers: Sequence[bytes]) -> list[Power]:
    ledger = state.ledger
    if state.genesis.engine == "embedded":  # only the orderer signs, so no absence does harm
        return nodes.update_power(ledger)
    told = nodes.told_power(ledger)
    if signers:  # block 1 has none
        _note_absences(state, told, {signer.hex() for signer in signers})
    wanted = nodes.staked_power(ledger)
    if not any(wanted.values()):
        return []
    step = _Step(told, wanted, silent=[absence.public_key for absence in ledger.scan(Absence)])
    step.shrink_the_silent()
    step.grow_the_signers()
    step.admit_newcomers()
    step.shrink_the_signers()

    changes = nodes.tell(ledger, told, step.power)
    for change in changes:
        if change.public_key not in told:
            ledger.put(Absence(change.public_key, state.now))
        elif not change.power and change.public_key in step.silent:
            ledger.delete(Absence, change.public_key)
    return changes


def _note_absences(state: State, told: dict[bytes, int], signers: set[str]) -> None:
    """One vote ends an absence, since a proposer may leave out the votes that come late."""
    since = {absence.public_key: absence.since for absence in state.ledger.scan(Absence)}
    for key in told:
        if node_id(key) in signers:
            if key in since:
                state.ledger.delete(Absence, key)
        elif key not in since:
            state.ledger.put(Absence(key, state.now))
        elif state.now - since[key] >= state.parameters.jail_after_ms:
            nodes.jail(state, key)


class _Step:
    """One block's way from the power that the engine was told to the power that stake gives."""

    def __init__(self, told: dict[bytes, int], wanted: dict[bytes, int], silent: list[bytes]):
        self.power, self.silent = dict(told), silent
        self._wanted = dict.fromkeys(told, 0) | wanted
        self._signing = [key for key in told if key not in silent]
        self._allowance = max(sum(told.values()) // _GROWTH, 1)

    def shrink_the_silent(self) -> None:
        for key in self.silent if self._signing else []:
            self.power[key] = min(self.power[key], self._wanted[key])

    def grow_the_signers(self) -> None:
        """In equal parts, so that no node waits behind a larger stake."""
        growing = [key for key in self._signing if self._wanted[key] > self.power[key]]
        for key in growing:
            part = max(self._allowance // len(growing), 1)
            self.power[key] = min(self.power[key] + part, self._wanted[key])

    def admit_newcomers(self) -> None:
        untried = sum(self.power[key] == 1 for key in self.silent)
        waiting = [key for key, power in self._wanted.items() if power and key not in self.power]
        waiting.sort(key=lambda key: (-self._wanted[key], key))
        room = min(self._allowance - untried, self._margin() // 2)
        self.power |= dict.fromkeys(waiting[: max(room, 0)], 1)

    def shrink_the_signers(self) -> None:
        # A power of 3 is the least that has room for a newcomer.
        spare = max(min(self._margin(), sum(map(self.power.__getitem__, self._signing)) - 3), 0)
        for key in self._signing:
            cut = min(max(self.power[key] - self._wanted[key], 0), spare)
            self.power[key] -= cut
            spare -= cut

    def _margin(self) -> int:
        """How much the signers could lose, and still hold more than two thirds."""
        signing = sum(self.power[key] for key in self._signing)
        return signing - 2 * (sum(self.power.values()) - signing) - 1
