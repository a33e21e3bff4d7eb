"""ProofService."""

from grpc import ServicerContext as Context

from priorchain import v1 as pb
from priorchain.chain import proofs
from priorchain.chain.errors import Unavailable
from priorchain.node.api.streams import each_commit
from priorchain.node.consensus.engine import Engine
from priorchain.node.protocol import schemas
from priorchain.node.views import records as views
from priorchain.v1.proof_service_pb2_grpc import ProofServiceServicer
from priorchain_ledger import Reason, Rejected, history, merkle
from priorchain_ledger.records import ClosedRound, Head, Leaf
from priorchain_ledger.store import Snapshot


class ProofService(ProofServiceServicer):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def GetLightBlock(
        self, request: pb.GetLightBlockRequest, context: Context
    ) -> pb.GetLightBlockResponse:
        with self._engine.store.snapshot() as ledger:
            latest = ledger.head().height
            height = request.height if request.HasField("height") else latest
            history.require_height(ledger, height, f"header {height}")
        if not 1 <= height <= latest:
            raise Rejected(
                Reason.NOT_FOUND, f"there is no header {height}: this node is at {latest}"
            )
        return pb.GetLightBlockResponse(light_block=self._engine.light_block(height))

    def GetProof(self, request: pb.GetProofRequest, context: Context) -> pb.GetProofResponse:
        with self._engine.store.snapshot() as ledger:
            proof, height = _prove(ledger, request.schema, request.round)
        for _ in each_commit(self._engine, context):
            if self._engine.height > height:
                proof.light_block.CopyFrom(self._engine.light_block(height + 1))
                return proof
        raise Unavailable("the call ended before the next header was signed")


def _prove(ledger: Snapshot, schema: str, round: int) -> tuple[pb.GetProofResponse, int]:
    """A proof without its header, and the height of the state that it is about."""
    leaf = schemas.leaf_of(schemas.progress_of(ledger, schema))
    proof = pb.GetProofResponse(leaf=leaf, leaf_path=_path(ledger, *proofs.bank_leaf(schema, leaf)))
    if round:
        (closed,) = ledger.scan(
            ClosedRound, schema, views.closed_number(ledger, schema, round, first=1)
        )
        proof.record = closed.data
        proof.record_path.CopyFrom(_path(ledger, *proofs.round_leaf(schema, round, closed.data)))
    # The latest state is not signed yet. Mostly the one before has the same tree, and it is.
    latest = ledger.head()
    before = ledger.get(Head, latest.height - 1)
    head = before if before and before.root == latest.root else latest
    proof.state.previous = history.hash_before(ledger, head.height)
    proof.state.writes_digest = head.writes_digest
    proof.state.time_ms, proof.state.running_time_ms = head.time, head.running_time
    return proof, head.height


def _path(ledger: Snapshot, label: str, value: bytes) -> pb.MerklePath:
    (leaf,) = ledger.scan(Leaf, label)
    return pb.MerklePath(position=leaf.position, siblings=merkle.prove(ledger, leaf))
