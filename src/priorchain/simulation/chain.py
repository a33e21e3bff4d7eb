"""The real state machine on a real SQLite file, in this process, with blocks made on demand."""

from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from priorchain import v1 as pb
from priorchain.chain import headers, transactions
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import Key
from priorchain.node.protocol import Machine
from priorchain.node.protocol.blocks import BlockResult
from priorchain.node.protocol.execution import next_nonce
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.store import Store
from priorchain_ledger.supply import check_supply

T = TypeVar("T")


class LocalChain:
    def __init__(self, path: Path, genesis: Genesis, orderer: Key) -> None:
        self.path, self.genesis, self._orderer = path, genesis, orderer
        self._salts, self._last_header = count(), b""
        self.open()

    def open(self) -> None:
        self.store = Store(self.path)
        self.machine = Machine(self.store, self.genesis)

    def close(self) -> None:
        self.machine.close()
        self.store.close()

    def read(self, function: Callable[..., T], *arguments: Any) -> T:
        with self.store.snapshot() as ledger:
            return function(ledger, *arguments)

    def sign(
        self,
        signer: Key,
        *,
        nonce: int | None = None,
        chain_id: str = "",
        account: str | None = None,
        expires: int = 0,
        **action: Any,
    ) -> bytes:
        if nonce is None:
            nonce = self.read(next_nonce, signer.address)
        salt = b"%d" % next(self._salts)
        body = transactions.build_body(signer, pb.Action(**action), salt, account, expires=expires)
        return transactions.sign(signer, chain_id or self.genesis.chain_id, nonce, body)

    def next_block(
        self,
        *raws: bytes,
        after_ms: int = 1,
        evidence: Iterable[pb.Evidence] = (),
        signers: Iterable[bytes] = (),
    ) -> pb.Block:
        head = self.machine.head
        block = pb.Block(
            height=head.height + 1,
            time_ms=head.time + after_ms,
            transactions=raws,
            evidence=evidence,
            signers=signers,
        )
        headers.sign_block(
            block,
            self._orderer,
            chain_id=self.genesis.chain_id,
            previous=self._last_header,
            state_hash=head.state_hash,
        )
        return block

    def apply(self, block: pb.Block) -> BlockResult:
        result = self.machine.finalize(block)
        self.machine.commit()
        self._last_header = headers.header_hash(block)
        self.read(check_supply, self.genesis.supply)
        return result

    def block(self, *raws: bytes, **options: Any) -> BlockResult:
        return self.apply(self.next_block(*raws, **options))

    def run(self, *raws: bytes, after_ms: int = 1) -> None:
        """Put transactions in a block, past any mempool, and raise the first refusal."""
        for outcome in self.block(*raws, after_ms=after_ms).outcomes:
            if isinstance(outcome, Rejected):
                raise outcome
            if outcome.reason:
                raise Rejected(Reason(outcome.reason), outcome.message)

    def send(self, signer: Key, **action: Any) -> None:
        self.run(self.sign(signer, **action))
