import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from priorchain import v1 as pb
from priorchain.client import Busy
from priorchain.node.api import admission
from priorchain.node.api.transactions import TransactionService
from tests.in_process import ALICE
from tests.live import eventually


class SlowEngine:
    height = waiting = commits_per_block = 0

    def __init__(self, turn):
        self.turn, self.at_work, self.may_finish = turn, [], threading.Event()

    def backlog(self):
        return self.waiting

    def require_running(self):
        pass

    def wait_beyond(self, height, timeout):
        self.waiting -= self.commits_per_block

    def submit(self, raws):
        if raws != [self.turn]:
            self.at_work.append(raws)
            self.may_finish.wait()
        return [pb.Sent(transaction_id=b"id")]


def test_a_turn_passes_a_line_of_senders_and_those_beyond_it_are_refused(chain, monkeypatch):
    monkeypatch.setattr(admission, "WAIT_SECONDS", 600)
    turn, ordinary = (chain.sign(ALICE, **{kind: {}}) for kind in ("seal", "stake"))
    service = TransactionService(engine := SlowEngine(turn))

    def send(raw):
        return service.SendTransaction(pb.SendTransactionRequest(transaction=raw), None)

    with ThreadPoolExecutor(admission.MAX_WAITING + 6) as threads:
        try:
            calls = [threads.submit(send, ordinary) for _ in range(admission.MAX_WAITING + 6)]
            eventually(lambda: (sum(c.done() for c in calls), len(engine.at_work)) == (6, 2))
            assert send(turn).transaction_id == b"id"
        finally:
            engine.may_finish.set()
    assert sum(isinstance(call.exception(), Busy) for call in calls) == 6
    assert len(engine.at_work) == admission.MAX_WAITING


def test_a_sender_waits_for_the_backlog_to_clear_but_not_for_ever(monkeypatch):
    engine = SlowEngine(None)
    engine.waiting, engine.commits_per_block = admission.MAX_BACKLOG + 10, 4
    with admission.AdmissionQueue(engine).one():
        assert engine.waiting == admission.MAX_BACKLOG - 2
    monkeypatch.setattr(admission, "WAIT_SECONDS", 0.01)
    engine.waiting, engine.commits_per_block = admission.MAX_BACKLOG, 0
    with pytest.raises(Busy), admission.AdmissionQueue(engine).one():
        pass
