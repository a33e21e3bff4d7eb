from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from priorchain.client import Busy
from priorchain.node.api.capacity import Capacity, one_worker
from priorchain.node.api.limits import Caller
from priorchain.node.api.resources import Resources
from priorchain.node.protocol import sybil
from priorchain.node.views.certificates import certificate_of
from tests.live import eventually

A, B, C, OWN = Caller("a", False), Caller("b", False), Caller("c", False), Caller("own", True)


def waiting(shared):
    return sum(map(len, list(shared._pools[False]._waiting.values())))


def test_each_address_has_its_share_and_the_exempt_have_their_own():
    shared = Capacity("no room", 0.01, total=10, each=4, exempt=7)
    asks = [(A, 3), (A, 2), (A, 1), (B, 6), (C, 1), (OWN, 4), (OWN, 3), (OWN, 1)]
    granted = [True, False, True, True, False, True, True, False]
    assert [shared.try_take(*ask) for ask in asks] == granted
    with pytest.raises(Busy, match="no room"):
        shared.take(C, 1)
    shared.give_back(B, 6)
    assert shared.try_take(C, 6)


def test_a_call_waits_for_one_call_of_a_busy_address_and_not_for_all():
    worker, order = one_worker("tests", 90), []

    def work(caller):
        with worker.one(caller):
            order.append(caller)

    with ThreadPoolExecutor(6) as threads, worker.one(C):
        for count, caller in enumerate([A, A, A, A, B, B], start=1):
            threads.submit(work, caller)
            eventually(lambda count=count: waiting(worker) == count)
    assert order == [A, B, A, B, A, A]


def test_small_claims_cannot_starve_a_large_one():
    shared = Capacity("no room", 90, total=10, each=10, exempt=1)
    shared.take(A, 5)
    with ThreadPoolExecutor(1) as threads:
        large = threads.submit(shared.take, B, 9)
        eventually(lambda: waiting(shared))
        is_passed = shared.try_take(C, 2)
        shared.give_back(A, 5)
        large.result()
    assert not is_passed


def test_an_answer_without_room_is_dropped_and_made_again_when_there_is():
    resources, made = Resources(90), []

    def ask(until_sent):
        return resources.answer("GetBank", A, lambda: made.append(1) or bytes(10**7), until_sent)

    with ThreadPoolExecutor(1) as threads, ExitStack() as first:
        ask(first)
        second = threads.submit(ask, ExitStack())
        eventually(lambda: waiting(resources._answers))
        assert resources.answer("GetRound", A, lambda: b"small", first) == b"small"
    assert (len(second.result()), len(made)) == (10**7, 3)


def test_callers_who_ask_for_one_certificate_share_the_work(chain, driver, monkeypatch):
    record, calls, certificate = driver.whole_round(), [], sybil.certificate
    monkeypatch.setattr(sybil, "certificate", lambda *a: calls.append(1) or certificate(*a))
    certificate_of.cache_clear()

    def ask(stake):
        return certificate_of(chain.store, chain.genesis.parameters, record, stake).certain_signs

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(ask, [0, 10**12] * 8)) == [6, 0] * 8
    assert len(calls) == 2
