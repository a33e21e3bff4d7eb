"""Following a chain by its headers alone, from something that the user trusts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from priorchain import v1 as pb
from priorchain.chain import cometbft, headers
from priorchain.chain.genesis import Genesis
from priorchain.chain.parameters import Parameters
from priorchain_ledger import PriorchainError

MAX_CLOCK_DRIFT_MS = 10_000  # between two machines, as in CometBFT's light client


class Unverified(PriorchainError):
    """A node's answer is altered, stale, or from another chain."""

    code = "UNVERIFIED"


@dataclass(frozen=True)
class Header:
    """One engine's header or the other's. The genesis is a header at height 0."""

    engine: str
    chain_id: str
    height: int
    time_ms: int
    hash: bytes
    state_hash: bytes  # after the block before
    voters: Mapping[bytes, int]
    signers: frozenset[bytes]
    next_voters_hash: bytes

    def __str__(self) -> str:
        return f"{self.height}:{self.hash.hex()}"

    def power_of(self, keys: frozenset[bytes]) -> int:
        return sum(power for key, power in self.voters.items() if key in keys)

    @property
    def total_power(self) -> int:
        return sum(self.voters.values())


@dataclass(frozen=True)
class Trust:
    """Where verification starts, and the age in seconds beyond which an answer is stale."""

    start: Header | tuple[int, bytes]
    max_age: float = 60.0
    known_genesis: Genesis | None = None
    expires: bool = True

    @classmethod
    def genesis(
        cls, source: Genesis | Path | str, *, max_age: float = 60.0, expires: bool = True
    ) -> Self:
        """It expires as a header does. If not, keys whose stake has unbonded can forge answers."""
        genesis = _loaded(source)
        start = Header(
            engine=genesis.engine,
            chain_id=genesis.chain_id,
            height=0,
            time_ms=genesis.time_ms,
            hash=genesis.id,
            state_hash=b"",
            voters=genesis.voters,
            signers=frozenset(),
            next_voters_hash=cometbft.voters_hash(genesis.voters),
        )
        return cls(start, max_age, genesis, expires)

    @classmethod
    def header(
        cls,
        height: int,
        hash: bytes,
        *,
        max_age: float = 60.0,
        genesis: Genesis | Path | str | None = None,
    ) -> Self:
        """It expires after the unbonding period: that of `genesis`, or else the default one."""
        return cls((height, hash), max_age, None if genesis is None else _loaded(genesis))


def _loaded(source: Genesis | Path | str) -> Genesis:
    return source if isinstance(source, Genesis) else Genesis.load(Path(source))


class LightClient:
    """Moves its trust forward. `fetch` gives the light block at a height, and may lie."""

    def __init__(self, trust: Trust, fetch: Callable[[int], pb.LightBlock]) -> None:
        self._fetch, self._max_age, self._expires = fetch, trust.max_age, trust.expires
        self.trusted = self._start = (
            trust.start if isinstance(trust.start, Header) else self._pinned(*trust.start)
        )
        self._known_height, known = self._start.height, trust.known_genesis
        is_ours = known and known.chain_id == self._start.chain_id
        self._unbonding_ms = (known.parameters if known and is_ours else Parameters()).unbonding_ms

    def verify(self, light_block: pb.LightBlock, now_ms: int) -> Header:
        header = read_header(light_block)
        if header.height < self._known_height:
            cause = f"it is from height {header.height}, and {self._known_height} is already known"
            raise Unverified(f"the answer is stale: {cause}")
        if (ahead := header.time_ms - now_ms) >= MAX_CLOCK_DRIFT_MS:
            cause = f"is dated {ahead / 1000:.0f} s ahead of this machine's clock"
            raise Unverified(f"header {header.height} {cause}")
        self._expire(now_ms)
        self._advance_to(header)
        self._known_height = header.height
        if (age := (now_ms - header.time_ms) / 1000) > self._max_age:
            cause = f"its header is {age:.0f} s old by this machine's clock"
            raise Unverified(f"the answer is stale: {cause}, and the limit is {self._max_age:g} s")
        return header

    def _expire(self, now_ms: int) -> None:
        """Once its voters may have unbonded, they have nothing to lose by signing a forgery."""
        age = now_ms - self.trusted.time_ms
        if self._expires and age >= self._unbonding_ms:
            what = f"trusted header {self.trusted.height}" if self.trusted.height else "genesis"
            raise Unverified(
                f"the {what} is {age / 1000:.0f} s old, and stake unbonds in "
                f"{self._unbonding_ms / 1000:.0f} s: run `priorchain node header` on a node that "
                "you trust, and give what it prints as --trust"
            )

    def _advance_to(self, target: Header) -> None:
        """Where too many voters changed to jump there at once, go by way of the middle."""
        while not _vouches_for(self.trusted, target):
            if target.height <= self.trusted.height + 1:
                raise Unverified(f"header {target.height} is not signed by nodes that are trusted")
            middle = self._header_at((self.trusted.height + target.height) // 2)
            _require_in_order(middle, target)
            self._advance_to(middle)
        _require_in_order(self.trusted, target)
        self.trusted = target

    def _pinned(self, height: int, hash: bytes) -> Header:
        header = self._header_at(height)
        if header.hash != hash:
            raise Unverified(
                f"the node's header {height} is {header.hash.hex()}, not the trusted one"
            )
        return header

    def _header_at(self, height: int) -> Header:
        header = read_header(self._fetch(height))
        if header.height != height:
            raise Unverified(f"asked for header {height}, the node sent {header.height}")
        return header


def read_header(light_block: pb.LightBlock) -> Header:
    """Check that it is committed by the voters that it names. That does not make it trusted."""
    is_embedded = light_block.HasField("embedded")
    header = _embedded(light_block.embedded) if is_embedded else _cometbft(light_block.cometbft)
    if 3 * header.power_of(header.signers) <= 2 * header.total_power:
        raise Unverified(f"header {header.height} is not signed by over two thirds of the power")
    return header


def _require_in_order(earlier: Header, later: Header) -> None:
    """They may be equal: times are cut to milliseconds, and block 1 can have the genesis's."""
    if later.time_ms < earlier.time_ms:
        raise Unverified(f"header {later.height} is dated before header {earlier.height}")


def _vouches_for(trusted: Header, header: Header) -> bool:
    if (header.engine, header.chain_id) != (trusted.engine, trusted.chain_id):
        raise Unverified(
            f"the answer is from chain {header.chain_id!r:.60}, not {trusted.chain_id!r}"
        )
    if header.height == trusted.height:
        return header.hash == trusted.hash
    if header.height == trusted.height + 1:
        return cometbft.voters_hash(header.voters) == trusted.next_voters_hash
    # More than a third includes an honest node, and it signed only a valid header.
    return 3 * trusted.power_of(header.signers) > trusted.total_power


def _embedded(block: pb.Block) -> Header:
    voters = {block.header.orderer: 1}
    return Header(
        engine="embedded",
        chain_id=block.header.chain_id,
        height=block.height,
        time_ms=block.time_ms,
        hash=headers.header_hash(block),
        state_hash=block.header.state_hash,
        voters=voters,
        signers=frozenset(voters if headers.is_signed(block) else ()),
        next_voters_hash=cometbft.voters_hash(voters),
    )


def _cometbft(block: pb.CometLightBlock) -> Header:
    header, voters = block.header, {voter.key.ed25519: voter.power for voter in block.voters}
    if cometbft.header_hash(header) != block.block_id.hash:
        raise Unverified(f"header {header.height} is not the one that was signed")
    if cometbft.voters_hash(voters) != header.validators_hash:
        raise Unverified(f"the voters sent with header {header.height} are not its own")
    return Header(
        engine="cometbft",
        chain_id=header.chain_id,
        height=header.height,
        time_ms=header.time.seconds * 1000 + header.time.nanos // 1_000_000,
        hash=block.block_id.hash,
        state_hash=header.app_hash,
        voters=voters,
        signers=frozenset(p.node_key for p in block.precommits if cometbft.is_signed(block, p)),
        next_voters_hash=header.next_validators_hash,
    )
