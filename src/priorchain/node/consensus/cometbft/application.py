"""The state machine as an ABCI application. It does no I/O but the ledger's."""

from collections.abc import Callable

from priorchain import v1 as pb
from priorchain.chain import cometbft, transactions
from priorchain.node.consensus import metrics
from priorchain.node.consensus.mempool import Mempool
from priorchain.node.protocol import Machine
from priorchain.node.protocol.versions import UnsupportedVersion
from priorchain_ledger import Fault, Rejected
from priorchain_ledger.history import earliest_height

Response = pb.AbciResponse
_OK, _REFUSED = 0, 1


class Application:
    """The mempool here is the real one, and CometBFT's only spreads it.

    It is checked again within Commit, so nonces stay in order while CometBFT's rechecks trickle in.
    """

    def __init__(self, machine: Machine, mempool: Mempool, commit: Callable[[], object]) -> None:
        self._machine, self._mempool, self._commit = machine, mempool, commit

    def answer(self, request: pb.AbciRequest) -> Response:
        """Bad input gets a refusal. An exception means that the node must stop."""
        match kind := request.WhichOneof("value"):
            case "check_tx":
                return Response(check_tx=self._check(request.check_tx))
            case "prepare_proposal":
                chosen = self._mempool.proposal(
                    request.prepare_proposal.max_tx_bytes, _encoded_size
                )
                return Response(prepare_proposal=Response.PrepareProposal(txs=chosen))
            case "process_proposal":
                verdict = self._judge(request.process_proposal)
                return Response(process_proposal=Response.ProcessProposal(status=verdict))
            case "finalize_block":
                return Response(finalize_block=self._finalize(request.finalize_block))
            case "commit":
                self._commit()
                self._mempool.recheck()
                with self._machine.store.snapshot() as ledger:
                    return Response(commit=Response.Commit(retain_height=earliest_height(ledger)))
            case "info":
                return Response(info=self._info())
            case "init_chain":
                return Response(init_chain=self._init_chain(request.init_chain))
            case "echo":
                return Response(echo=request.echo)
            case "query":
                return Response(query=pb.AbciResult(code=_REFUSED, log="ask the node over gRPC"))
            case None:
                return Response(exception=pb.AbciEcho(message="unknown request"))
            case _:  # one of the snapshot calls: those travel over gRPC instead
                response = Response()
                getattr(response, kind).SetInParent()
                return response

    def _info(self) -> Response.Info:
        head = self._machine.head
        return Response.Info(
            app_version=self._machine.version,
            last_block_height=head.height,
            last_block_app_hash=head.state_hash,
        )

    def _init_chain(self, request: pb.AbciRequest.InitChain) -> Response.InitChain:
        """The ledger already holds the genesis, so this may come any number of times."""
        if request.chain_id != self._machine.genesis.chain_id or self._machine.head.height:
            raise Fault(
                f"CometBFT is starting chain {request.chain_id!r}, which is not this ledger's"
            )
        return Response.InitChain(app_hash=self._machine.head.state_hash)

    def _check(self, request: pb.AbciRequest.CheckTx) -> pb.AbciResult:
        if request.tx in self._mempool:
            return pb.AbciResult(code=_OK)
        if request.is_recheck:
            return pb.AbciResult(code=_REFUSED, log="dropped")
        try:
            is_new = self._mempool.add(
                transactions.verify(request.tx, self._machine.genesis.chain_id)
            )
        except Rejected as refusal:
            return pb.AbciResult(code=_REFUSED, log=f"{refusal.code}: {refusal}")
        return (
            pb.AbciResult(code=_OK) if is_new else pb.AbciResult(code=_REFUSED, log="already known")
        )

    def _judge(self, proposal: pb.AbciBlock) -> pb.AbciVerdict.ValueType:
        """Only its limits and a due fence matter: an invalid transaction changes nothing."""
        try:
            self._machine.check_proposal(self._block(proposal))
        except UnsupportedVersion:
            raise
        except Fault:
            return pb.ABCI_VERDICT_REJECT
        return pb.ABCI_VERDICT_ACCEPT

    def _finalize(self, decided: pb.AbciBlock) -> Response.FinalizeBlock:
        with metrics.EXECUTE_SECONDS.time():
            result = self._machine.finalize(self._block(decided))
        response = Response.FinalizeBlock(
            tx_results=[pb.AbciResult(code=_REFUSED if o.reason else _OK) for o in result.outcomes],
            validator_updates=[cometbft.voter(c.public_key, c.power) for c in result.power_changes],
            app_hash=result.head.state_hash,
        )
        if result.version != self._machine.version:
            response.consensus_param_updates.version.app = result.version
        return response

    def _block(self, block: pb.AbciBlock) -> pb.Block:
        time_ms = block.time.seconds * 1000 + block.time.nanos // 1_000_000
        # A node that voted for no block was there. Protocol 1's blocks store no votes.
        votes = block.last_commit.votes if self._machine.version > 1 else []
        return pb.Block(
            height=max(block.height, 0),
            time_ms=min(max(time_ms, self._machine.head.time), 2**63 - 1),
            transactions=block.txs,
            signers=[
                v.validator.address for v in votes if v.block_id_flag != pb.COMET_VOTE_KIND_ABSENT
            ],
            evidence=[
                pb.Evidence(node_id=item.validator.address, height=max(item.height, 0))
                for item in block.misbehavior
            ],
        )


def _encoded_size(raw: bytes) -> int:
    """With its tag and its length, as CometBFT counts it."""
    return 1 + (len(raw).bit_length() + 6) // 7 + len(raw)
