"""What a home trusts of a chain: its own node, the last header that it verified, or a genesis."""

import math
import re
import time
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from priorchain import v1 as pb
from priorchain.chain.file_model import FileModel
from priorchain.chain.genesis import Genesis
from priorchain.chain.light import Header, LightClient, Trust, Unverified, read_header
from priorchain.client import Client
from priorchain.disk.files import read_text, write_durably
from priorchain.disk.pid_lock import PidLock
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import digest


class KeptHeader(FileModel):
    """A header that was verified, with its bytes in hex."""

    version: Literal[1] = 1
    engine: str
    chain_id: str
    height: int
    time_ms: int
    hash: str
    state_hash: str
    voters: dict[str, int]
    next_voters_hash: str

    @classmethod
    def of(cls, header: Header) -> Self:
        fields = {k: v.hex() if isinstance(v, bytes) else v for k, v in vars(header).items()}
        del fields["signers"]
        voters = {key.hex(): power for key, power in header.voters.items()}
        return cls.model_validate(fields | {"voters": voters})

    def header(self) -> Header:
        return Header(
            engine=self.engine,
            chain_id=self.chain_id,
            height=self.height,
            time_ms=self.time_ms,
            hash=bytes.fromhex(self.hash),
            state_hash=bytes.fromhex(self.state_hash),
            voters={bytes.fromhex(key): power for key, power in self.voters.items()},
            signers=frozenset(),
            next_voters_hash=bytes.fromhex(self.next_voters_hash),
        )


@dataclass(frozen=True)
class Anchors:
    home: Path
    genesis: Path | None = None  # these two are the user's, and stand in for the home's
    header: str | None = None  # as HEIGHT:HASH

    def trust_for(self, client: Client) -> Trust | None:
        """Where to start verifying that node's answers. None if the home knows of no chain."""
        if not (self.genesis or self.header) and self._is_own_node(client.endpoint):
            # It has run every block itself, so its word is the best that this home can have.
            start, genesis = read_header(client.light_block()), self._genesis()
            if genesis and genesis.chain_id == start.chain_id:
                return Trust(start, math.inf, genesis, expires=False)
        return self.trust_in(client.chain_id)

    def trust_in(self, chain_id: str) -> Trust | None:
        """The same, with no node to ask. What it gives may have expired, and then says so."""
        genesis = self._genesis()
        if self.header:  # a genesis only says how soon it expires
            return Trust.header(*parse_header(self.header), genesis=genesis)
        file = self._folder(chain_id) / "latest.json"
        if file.exists() and not (self.genesis and genesis and _is_fresh(genesis)):
            return Trust(KeptHeader.load(file).header(), known_genesis=genesis)
        if genesis and genesis.chain_id != chain_id:
            raise Unverified(
                f"the answer is from chain {chain_id!r:.60}, not {genesis.chain_id!r}: to check "
                "that one, give its --genesis, a --trust, or another --home"
            )
        return Trust.genesis(genesis) if genesis else None

    def required_for(self, client: Client) -> Trust:
        trust = self.trust_for(client)
        if trust is None:
            cause = f"there is no genesis or trusted header in {self.home} to verify against"
            raise Rejected(Reason.NOT_FOUND, f"{cause}: give --genesis or --trust")
        return trust

    def keep(self, header: Header) -> None:
        """To start from next time. A home that cannot be written to goes without."""
        file = self._folder(header.chain_id) / "latest.json"
        with suppress(OSError):
            if not file.exists() or KeptHeader.load(file).height < header.height:
                KeptHeader.of(header).save(file, overwrite=True)

    def vouch_for(self, header: Header) -> None:
        """That it was verified, which stays true after it has expired as a place to start."""
        with suppress(OSError):
            write_durably(self._mark(header), b"", overwrite=True)

    def has_vouched_for(self, header: Header) -> bool:
        is_named = self.header and parse_header(self.header) == (header.height, header.hash)
        return bool(is_named) or (not (self.genesis or self.header) and self._mark(header).exists())

    def _mark(self, header: Header) -> Path:
        return self._folder(header.chain_id) / f"{header.height}-{header.hash.hex()}"

    def _folder(self, chain_id: str) -> Path:
        # Hashed, since the chain id comes from a node and must not choose a path.
        return self.home / "headers" / digest("headers/1", chain_id).hex()[:32]

    def _node_folders(self) -> list[Path]:
        return [*sorted(self.home.glob("devnet/node*")), self.home]

    def _genesis(self) -> Genesis | None:
        own = (folder / "genesis.json" for folder in self._node_folders())
        file = self.genesis or next(filter(Path.exists, own), None)
        return Genesis.load(file) if file else None

    def _is_own_node(self, endpoint: str) -> bool:
        """Only while that node runs: otherwise any program could have its port."""
        for folder in self._node_folders():
            config = folder / "node.toml"
            is_running = config.exists() and PidLock(folder / "node.lock").pid()
            if is_running and tomllib.loads(read_text(config)).get("listen") == endpoint:
                return True
        return False


def verified(client: Client, trust: Trust, light_block: pb.LightBlock) -> Header:
    return LightClient(trust, client.light_block).verify(light_block, time.time_ns() // 1_000_000)


def parse_header(text: str) -> tuple[int, bytes]:
    match = re.fullmatch("([1-9][0-9]{0,17}):([0-9a-fA-F]{64})", text.strip())
    if match is None:
        cause = f"{text!r:.100} is not HEIGHT:HASH, as `priorchain node header` prints it"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    return int(match[1]), bytes.fromhex(match[2])


def _is_fresh(genesis: Genesis) -> bool:
    return time.time_ns() // 1_000_000 - genesis.time_ms < genesis.parameters.unbonding_ms
