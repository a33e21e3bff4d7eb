import tracemalloc

import pytest

from priorchain.client import Busy
from priorchain.node.api.limits import BURST_SECONDS, Limits, Quotas


class Clock:
    now = 1_000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def quotas(clock):
    return Quotas(Limits(calls_per_second=8, open_calls_per_client=32, open_calls=48), clock)


def admitted(quotas, host, bucket="general", most=1_000):
    for count in range(most):
        try:
            quotas.admit(quotas.caller(host), bucket)
        except Busy:
            return count
    return most


def test_a_client_gets_a_burst_and_then_its_rate(quotas, clock):
    assert admitted(quotas, "192.0.2.1") == 8 * BURST_SECONDS + 1
    clock.now += 2
    assert admitted(quotas, "192.0.2.1") == 16
    clock.now += 1_000
    assert admitted(quotas, "192.0.2.1") == 8 * BURST_SECONDS + 1


def test_costly_calls_count_as_several(quotas):
    quotas.charge_work(quotas.caller("192.0.2.1"), "general", seconds=0.0625, size=7 * 2**17)
    assert admitted(quotas, "192.0.2.1") == 81 - 66


def test_who_shares_a_rate_with_whom(quotas):
    for host in ("192.0.2.1", "2001:db8::1"):
        admitted(quotas, host)
    assert [admitted(quotas, host) for host in ("::ffff:192.0.2.1", "2001:db8::2")] == [0, 0]
    assert [admitted(quotas, host) for host in ("192.0.2.2", "2001:db8:0:1::1")] == [81, 81]
    assert admitted(quotas, "192.0.2.1", "sending") == 81
    assert [admitted(quotas, host) for host in ("127.0.0.1", "::1")] == [1_000, 1_000]


def test_strangers_cannot_take_the_calls_of_the_exempt(quotas):
    first, second, own = map(quotas.caller, ("192.0.2.1", "192.0.2.2", "127.0.0.1"))
    quotas.open(first, 32)
    with pytest.raises(Busy, match="one address may have 32"):
        quotas.open(first, 1)
    quotas.open(second, 16)
    with pytest.raises(Busy, match="at most 48"):
        quotas.open(second, 1)
    quotas.open(own, 48)
    quotas.close(first, 1)
    quotas.open(second, 1)
    assert quotas.open_calls == 96


@pytest.mark.slow
def test_memory_stays_flat_however_many_addresses_call(clock, monkeypatch):
    monkeypatch.setattr("priorchain.node.api.limits._REMEMBERED_CLIENTS", 100)
    quotas, sizes = Quotas(Limits(), clock), []
    tracemalloc.start()
    for number in range(3_000):
        caller = quotas.caller(f"2001:db8:{number:x}::1")
        quotas.open(caller, 1)
        quotas.admit(caller, "general")
        quotas.close(caller, 1)
        if number in (500, 2_999):
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < 1.5 * sizes[0]
