"""What an engine reports to Prometheus."""

from functools import partial

from prometheus_client import Counter, Gauge, Histogram

from priorchain.node.consensus.mempool import ORDINARY, URGENT, Mempool

HEIGHT = Gauge("priorchain_height", "The last committed block.")
HEALTHY = Gauge("priorchain_healthy", "1 while the node keeps up with the chain.")
TRANSACTIONS = Counter("priorchain_transactions", "Transactions in committed blocks.")
EXECUTE_SECONDS = Histogram("priorchain_block_execute_seconds", "Time to execute a block.")
COMMIT_SECONDS = Histogram("priorchain_block_commit_seconds", "Time to write a block to disk.")
_QUEUED = Gauge("priorchain_mempool_transactions", "Transactions that wait.", ["lane"])


def watch(mempool: Mempool) -> None:
    for lane in (ORDINARY, URGENT):
        _QUEUED.labels(lane.name).set_function(partial(mempool.counts.__getitem__, lane))
