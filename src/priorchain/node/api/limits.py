"""How much of a node one client may have. A client is an IP address, or an IPv6 /64."""

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable
from functools import lru_cache
from ipaddress import IPv6Address, ip_address, ip_network
from typing import NamedTuple

from pydantic import Field, IPvAnyNetwork

from priorchain.chain.errors import Busy
from priorchain.chain.file_model import FileModel

BURST_SECONDS = 10  # a client may spend this far ahead
_BYTES_PER_CALL = 256 * 1024
_REMEMBERED_CLIENTS = 10_000


class Limits(FileModel):
    calls_per_second: int = Field(default=500, gt=0)
    open_calls_per_client: int = Field(default=128, ge=32)
    open_calls: int = Field(default=1_024, ge=32, le=8_192)
    # How long an open call may wait its turn. A call that waits costs less than one that retries.
    wait_seconds: float = Field(default=20, gt=0, le=600)
    # These have no rate, and `open_calls` among themselves, so that strangers cannot shut them out.
    exempt: tuple[IPvAnyNetwork, ...] = (ip_network("127.0.0.0/8"), ip_network("::1/128"))


class Caller(NamedTuple):
    network: str
    is_exempt: bool


class Quotas:
    def __init__(self, limits: Limits, clock: Callable[[], float] = time.monotonic) -> None:
        self.limits, self._clock = limits, clock
        self.caller = lru_cache(_REMEMBERED_CLIENTS)(self._caller)
        self._lock = threading.Lock()
        self._open: Counter[Caller] = Counter()
        self._open_in_all: Counter[bool] = Counter()
        # When each will have paid for its calls, least recently heard first.
        self._paid_at: OrderedDict[tuple[Caller, str], float] = OrderedDict()

    @property
    def open_calls(self) -> int:
        return self._open_in_all.total()

    def open(self, caller: Caller, weight: int) -> None:
        """Count a call until `close`, or raise `Busy`."""
        each, in_all = self.limits.open_calls_per_client, self.limits.open_calls
        with self._lock:
            if not caller.is_exempt and self._open[caller] + weight > each:
                raise Busy(f"one address may have {each} calls and streams open at once")
            if self._open_in_all[caller.is_exempt] + weight > in_all:
                raise Busy(f"it keeps at most {in_all} calls and streams open at once")
            self._open[caller] += weight
            self._open_in_all[caller.is_exempt] += weight

    def close(self, caller: Caller, weight: int) -> None:
        with self._lock:
            self._open[caller] -= weight
            self._open_in_all[caller.is_exempt] -= weight
            if not self._open[caller]:
                del self._open[caller]

    def admit(self, caller: Caller, bucket: str) -> None:
        """Charge for one call, or raise `Busy`. Each of a client's buckets has the full rate."""
        if self.wait(caller, bucket):
            raise Busy(f"one address may make {self.limits.calls_per_second} calls a second")
        self._charge(caller, bucket, 1)

    def charge_work(self, caller: Caller, bucket: str, seconds: float, size: int) -> None:
        """Each millisecond of processor time counts as another call, and so does each 256 KiB."""
        self._charge(caller, bucket, 1_000 * seconds + size / _BYTES_PER_CALL)

    def wait(self, caller: Caller, bucket: str) -> float:
        """Seconds until the client is within its rate."""
        now = self._clock()
        return max(self._paid_at.get((caller, bucket), now) - now - BURST_SECONDS, 0)

    def _charge(self, caller: Caller, bucket: str, calls: float) -> None:
        if caller.is_exempt:
            return
        with self._lock:
            since = max(self._paid_at.pop((caller, bucket), 0), self._clock())
            self._paid_at[caller, bucket] = since + calls / self.limits.calls_per_second
            if len(self._paid_at) > _REMEMBERED_CLIENTS:
                self._paid_at.popitem(last=False)

    def _caller(self, host: str) -> Caller:
        address = ip_address(host.partition("%")[0])
        if isinstance(address, IPv6Address) and address.ipv4_mapped:
            address = address.ipv4_mapped
        network = ip_network((address, 64 if address.version == 6 else 32), strict=False)
        return Caller(str(network), any(address in exempt for exempt in self.limits.exempt))
