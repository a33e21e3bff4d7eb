"""One schema's rounds on a local chain. The caller says what each seat sends."""

from collections.abc import Callable, Mapping

from priorchain import v1 as pb
from priorchain.chain import transactions
from priorchain.chain.keys import Key
from priorchain.node.protocol import banks
from priorchain.node.protocol.schemas import progress_of
from priorchain.node.views import records as views
from priorchain.priors import Bank, Prior
from priorchain.simulation.chain import LocalChain
from priorchain_ledger.records import OpenRound

# Puts a window's transactions into blocks. It may delay some, or leave them out.
Delivery = Callable[[pb.Window.ValueType, dict[Key, bytes]], object]


class RoundDriver:
    def __init__(self, chain: LocalChain, name: str) -> None:
        self.chain, self.name = chain, name

    def round(self, number: int | None = None) -> pb.Round:
        return self.chain.read(views.any_round, self.name, number)

    def bank(self, number: int = 2**62) -> Bank:
        return Bank.decode(self.chain.read(banks.encoded_as_of, self.name, number))

    def aggregate(self) -> Prior:
        return self.chain.read(banks.prior_of, self.round().aggregate.id)

    def open_round(self) -> OpenRound | None:
        with self.chain.store.snapshot() as ledger:
            return ledger.get(OpenRound, self.name)

    def opening(self, content: bytes, phase: pb.Phase.ValueType = pb.PHASE_SUBMIT) -> pb.Open:
        salt = bytes(transactions.SALT_BYTES)
        return pb.Open(
            schema=self.name, round=self._number(), phase=phase, salt=salt, content=content
        )

    def sealed(self, key: Key, opening: pb.Open) -> bytes:
        digest = transactions.seal_digest(self.chain.genesis.chain_id, key.address, opening)
        seal = pb.Seal(schema=self.name, round=opening.round, phase=opening.phase, digest=digest)
        return self.chain.sign(key, seal=seal)

    def play_phase(
        self, phase: pb.Phase.ValueType, contents: Mapping[Key, bytes | None], deliver: Delivery
    ) -> None:
        """Both windows of a phase. A key with no content passes."""
        openings = {key: self.opening(c, phase) for key, c in contents.items() if c is not None}
        seals = {key: self.sealed(key, opening) for key, opening in openings.items()}
        # After the seals, since a pass cannot open a round.
        passing = {"schema": self.name, "round": self._number()}
        passes = {k: self.chain.sign(k, pass_round=passing) for k in contents if k not in openings}
        deliver(pb.WINDOW_SEAL, seals | passes)
        self.finish_window(phase, pb.WINDOW_SEAL)
        deliver(pb.WINDOW_OPEN, {key: self.chain.sign(key, open=o) for key, o in openings.items()})
        self.finish_window(phase, pb.WINDOW_OPEN)

    def finish_window(self, phase: int, window: int) -> None:
        """Let the deadline pass, unless the window has closed already."""
        while (now := self.open_round()) and (now.phase, now.window) == (phase, window):
            self.chain.block(after_ms=self.chain.genesis.parameters.max_block_gap_ms)

    def _number(self) -> int:
        return self.chain.read(progress_of, self.name).closed_rounds + 1
