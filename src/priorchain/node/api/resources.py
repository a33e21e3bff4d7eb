"""What an open call may hold: a place to read its request, a worker, and memory for its answer.

Together these bound a node's memory, however many calls are open.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from priorchain.node.api.capacity import Capacity, one_worker
from priorchain.node.api.limits import Caller

SENDING = ("SendTransaction", "SendTransactions")
_PROBES = ("GetStatus", "Check")  # a client leaves a node that is slow to answer these
_NO_WORKER = (*SENDING, *_PROBES, "AwaitReceipt", "GetNonce")  # their answers are small
_BULKY = (
    "GetBank",
    "GetBlock",
    "WatchBlocks",
    "ListRounds",
    "ListAccounts",
    "GetSnapshot",
    "GetSnapshotChunk",
)
_SMALL_ANSWER = 16 * 1024  # one for every open call would still be little
_SMALL_REQUEST = 128 * 1024  # a full batch of transfers is smaller
_MIB = _BYTES_PER_SECOND = 2**20


class Resources:
    def __init__(self, wait: float) -> None:
        # A request's size is not known until all of it has come, so each may be the largest.
        # As with open calls, it takes eight addresses to hold all the places, or all the answers.
        self._requests = Capacity(
            "too many requests are coming in", wait, total=16, each=2, exempt=8
        )
        sending = Capacity("too many transactions are coming in", wait, total=32, each=4, exempt=16)
        probing = Capacity("too many probes are coming in", wait, total=8, each=1, exempt=2)
        self._places = dict.fromkeys(SENDING, sending) | dict.fromkeys(_PROBES, probing)
        self._answers = Capacity(
            "too many large answers are waiting to be read",
            wait,
            total=128 * _MIB,
            each=16 * _MIB,
            exempt=24 * _MIB,
        )
        # Python's threads share one processor, so more workers would only slow the engine.
        # Each kind of work has its own, so that a quick query never waits for a slow one.
        self._quick = one_worker("queries", wait)
        bulky = one_worker("reads of banks, blocks and long lists", wait)
        proofs = Capacity(
            "too many proofs are waiting for a header", wait, total=8, each=2, exempt=8
        )
        self._workers = dict.fromkeys(_BULKY, bulky) | {
            "GetSybilBound": one_worker("certificates", wait),
            "GetProof": proofs,
            "GetLightBlock": proofs,
        }

    @contextmanager
    def receiving(self, method: str, caller: Caller) -> Iterator[Callable[[int], None]]:
        """A place to read a request in. Call what it yields with the request's size.

        One thread in gRPC both accepts calls and copies requests in. If large requests could take
        all its time, calls would wait unseen, in order of arrival. So after one, its place rests.
        """
        places, sizes = self._places.get(method, self._requests), [0]
        places.take(caller, 1)
        try:
            yield sizes.append
        finally:
            if sizes[-1] > _SMALL_REQUEST:
                rest = threading.Timer(sizes[-1] / _BYTES_PER_SECOND, places.give_back, [caller, 1])
                rest.daemon = True
                rest.start()
            else:
                places.give_back(caller, 1)

    def answer(
        self, method: str, caller: Caller, work: Callable[[], bytes], until_sent: ExitStack
    ) -> bytes:
        """If there is no room for the answer, drop it, wait for room, and do the work again."""
        with self._worker(method, caller):
            answer = work()
        size = len(answer)
        if size <= _SMALL_ANSWER or method in _NO_WORKER:
            return answer
        if self._answers.try_take(caller, size):
            until_sent.callback(self._answers.give_back, caller, size)
            return answer
        del answer
        self._answers.take(caller, size)
        until_sent.callback(self._answers.give_back, caller, size)
        with self._worker(method, caller):
            return work()

    def _worker(self, method: str, caller: Caller) -> AbstractContextManager[None]:
        if method in _NO_WORKER:
            return nullcontext()
        return self._workers.get(method, self._quick).one(caller)
