"""Something that a node has only so much of, such as workers or memory, shared out among callers.

A rate limit cannot do this: a caller may open all its calls before the first is charged for.
"""

import threading
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from priorchain.chain.errors import Busy
from priorchain.node.api.limits import Caller


class Capacity:
    """Strangers share `total`, and each may hold `each`. The `exempt` have their own.

    Addresses take turns, so a call waits for one call of each other address, not for all of them.
    """

    def __init__(
        self, cause: str, wait_seconds: float, *, total: int, each: int, exempt: int
    ) -> None:
        self._cause, self._wait_seconds = cause, wait_seconds
        self._pools = {False: _Pool(total, each), True: _Pool(exempt, exempt)}

    def try_take(self, caller: Caller, amount: int) -> bool:
        return self._pools[caller.is_exempt].take(caller, amount, timeout=0)

    def take(self, caller: Caller, amount: int) -> None:
        """Wait for it, or raise `Busy`. A caller who holds nothing may take more than `each`."""
        if not self._pools[caller.is_exempt].take(caller, amount, self._wait_seconds):
            raise Busy(self._cause)

    def give_back(self, caller: Caller, amount: int) -> None:
        self._pools[caller.is_exempt].give_back(caller, amount)

    @contextmanager
    def one(self, caller: Caller) -> Iterator[None]:
        self.take(caller, 1)
        try:
            yield
        finally:
            self.give_back(caller, 1)


def one_worker(work: str, wait_seconds: float) -> Capacity:
    return Capacity(f"too many {work} are waiting", wait_seconds, total=1, each=1, exempt=1)


@dataclass(eq=False)
class _Claim:
    amount: int
    granted: threading.Event = field(default_factory=threading.Event)


class _Pool:
    def __init__(self, total: int, each: int) -> None:
        self._free, self._each = total, each
        self._lock = threading.Lock()
        self._held: Counter[Caller] = Counter()
        self._waiting: dict[Caller, deque[_Claim]] = {}  # whoever was served last comes last

    def take(self, caller: Caller, amount: int, timeout: float) -> bool:
        with self._lock:
            if not self._waiting and amount <= self._free and self._is_due(caller, amount):
                self._hold(caller, amount)
                return True
            claim = _Claim(amount)
            self._waiting.setdefault(caller, deque()).append(claim)
            self._grant()
        claim.granted.wait(timeout)
        with self._lock:
            if not claim.granted.is_set():
                self._waiting[caller].remove(claim)
                if not self._waiting[caller]:
                    del self._waiting[caller]
                self._grant()
            return claim.granted.is_set()

    def give_back(self, caller: Caller, amount: int) -> None:
        with self._lock:
            self._hold(caller, -amount)
            self._grant()

    def _grant(self) -> None:
        """A large claim that is next holds up the smaller ones, or it could wait for ever."""
        while caller := next(
            (c for c, claims in self._waiting.items() if self._is_due(c, claims[0].amount)), None
        ):
            if self._waiting[caller][0].amount > self._free:
                return
            claims = self._waiting.pop(caller)
            self._hold(caller, claims[0].amount)
            claims.popleft().granted.set()
            if claims:
                self._waiting[caller] = claims

    def _is_due(self, caller: Caller, amount: int) -> bool:
        return caller not in self._held or self._held[caller] + amount <= self._each

    def _hold(self, caller: Caller, amount: int) -> None:
        self._free -= amount
        self._held[caller] += amount
        if not self._held[caller]:
            del self._held[caller]
