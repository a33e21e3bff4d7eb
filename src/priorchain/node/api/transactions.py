"""TransactionService."""

from collections.abc import Callable
from contextlib import nullcontext

from grpc import ServicerContext

from priorchain import v1 as pb
from priorchain.chain.errors import Unavailable, refusal
from priorchain.chain.transactions import MAX_BATCH, is_one_turn
from priorchain.node.api.admission import AdmissionQueue
from priorchain.node.api.streams import each_commit, polling
from priorchain.node.consensus.engine import Engine
from priorchain.v1.transaction_service_pb2_grpc import TransactionServiceServicer
from priorchain_ledger import Address, Reason, Rejected, history
from priorchain_ledger.records import Receipt


class TransactionService(TransactionServiceServicer):
    def __init__(self, engine: Engine) -> None:
        self._engine, self._admission = engine, AdmissionQueue(engine)

    def GetNonce(
        self, request: pb.GetNonceRequest, context: ServicerContext
    ) -> pb.GetNonceResponse:
        return pb.GetNonceResponse(nonce=self._engine.next_nonce(Address.parse(request.signer)))

    def SendTransaction(
        self, request: pb.SendTransactionRequest, context: ServicerContext
    ) -> pb.SendTransactionResponse:
        (sent,) = self._submit(lambda: [request.transaction])
        if sent.reason:
            raise refusal(sent.reason, sent.message)
        return pb.SendTransactionResponse(
            transaction_id=sent.transaction_id, duplicate=sent.duplicate
        )

    def SendTransactions(
        self, request: pb.SendTransactionsRequest, context: ServicerContext
    ) -> pb.SendTransactionsResponse:
        if (count := len(request.transactions)) > MAX_BATCH:
            cause = f"the batch has {count} transactions; the limit is {MAX_BATCH}"
            raise Rejected(Reason.TOO_LARGE, cause)
        return pb.SendTransactionsResponse(results=self._submit(lambda: list(request.transactions)))

    def AwaitReceipt(
        self, request: pb.AwaitReceiptRequest, context: ServicerContext
    ) -> pb.AwaitReceiptResponse:
        wanted = request.transaction_id
        for _ in each_commit(self._engine, context):
            with polling(self._engine) as ledger:
                receipt, earliest = ledger.get(Receipt, wanted), history.earliest_height(ledger)
            if receipt:
                return pb.AwaitReceiptResponse(receipt=pb.Receipt(**vars(receipt)))
            if not self._engine.knows(wanted):
                raise _unknown(wanted, earliest)
        raise Unavailable("the call ended before the transaction was committed")

    def _submit(self, raws: Callable[[], list[bytes]]) -> list[pb.Sent]:
        """Reading the bytes copies them, so no copy is kept while the call waits."""
        with nullcontext() if is_one_turn(raws()) else self._admission.one():
            return self._engine.submit(raws())


def _unknown(transaction_id: bytes, earliest: int) -> Rejected:
    """Not PRUNED, since a sender must learn that its transaction was dropped."""
    cause = f"no node holds transaction {transaction_id.hex():.64}"
    if earliest:
        cause += f", unless its receipt is pruned: this node's earliest height is {earliest}"
    return Rejected(Reason.NOT_FOUND, cause)
