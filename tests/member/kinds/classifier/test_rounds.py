"""Whole members, on real nodes and the real encoder."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import priorchain
from priorchain import v1 as pb
from priorchain.member.privacy import store
from priorchain.simulation.records import as_row
from priorchain_ledger import Reason
from tests.in_process import rejected
from tests.live import enrolled, eventually, funded

pytestmark = pytest.mark.model


def rows(task, *labels):
    pooled = dict.fromkeys(one for own in task.members for one in own)
    return [as_row(one) for one in pooled if task.labels.index(one.completion) in labels]


def recalls(client, devnet, name, task):
    loaded = priorchain.load(client, name, home=devnet.folder.parent)
    known = [one for one in task.test if one.completion in loaded.bank.kind.labels]
    scores = loaded.evaluate([as_row(one) for one in known]).labels
    return {task.labels.index(one.label): one.recall for one in scores}


def stored(home):
    with store.transaction(home, "releases") as database:
        return database.execute(
            "SELECT series, number, sums FROM releases ORDER BY 1, 2"
        ).fetchall()


@contextmanager
def running(*members):
    with ThreadPoolExecutor(len(members)) as threads:
        runs = [threads.submit(member.run) for member in members]
        try:
            yield
        finally:
            for member in members:
                member.stop()
        for run in runs:
            run.result()


def test_a_late_member_a_rollback_and_a_new_label_cost_no_more_privacy(client, devnet, task, home):
    ann, bob, cat = (enrolled(client, devnet) for _ in range(3))
    name, terms = f"desks-{ann.address[-8:]}", {"admin": [ann], "interval": 0}
    priorchain.create_schema(
        client, ann, name, kind="classifier", labels=task.labels[:7], allow=[bob, cat], **terms
    )
    records = {ann: rows(task, 0, 1, 2), bob: rows(task, 3, 4, 7), cat: rows(task, 5, 6)}

    def member(key, schema=name):
        return priorchain.Member(client, key, schema, records[key], wait_for=2)

    def rests_after(rounds, schema=name):
        eventually(lambda: client.schema_status(schema).closed_rounds >= rounds)
        assert client.round(schema, rounds).outcome == pb.OUTCOME_ACCEPTED

    with running(member(ann), member(bob)):
        rests_after(1)
        first = stored(home)
        assert min(recalls(client, devnet, name, task)[at] for at in range(5)) >= 0.6
        assert client.schema_status(name).closed_rounds == 1
        with running(member(cat)):
            eventually(
                lambda: len(client.round(name).submissions) == 3 and client.round(name).outcome
            )
            assert min(recalls(client, devnet, name, task).values()) >= 0.6
            closed = client.schema_status(name).closed_rounds
            client.propose(ann, name, pb.Change(rollback=pb.Rollback(round=0)))
            rests_after(closed + 2)
    assert set(first) < set(stored(home))
    assert len(stored(home)) == 3

    more = f"{name}-2"
    priorchain.create_schema(client, ann, more, from_schema=name, labels=task.labels[::-1])
    assert client.bank(more) == client.bank(name)
    with running(member(ann, more), member(bob, more)):
        eventually(lambda: len(stored(home)) == 4)  # only bob has records of the new label
        eventually(lambda: recalls(client, devnet, more, task)[7] >= 0.6)
    assert min(recalls(client, devnet, more, task).values()) >= 0.5
    assert [round(one.spent, 1) for one in priorchain.privacy_spent(home)] == [3.0] * 3

    other = f"{name}-3"
    priorchain.create_schema(client, ann, other, kind="classifier", labels=task.labels)
    with rejected(Reason.BAD_FILE, "another privacy budget has, and that is all"):
        member(ann, other).run(rounds=1)


def test_bad_input_spends_neither_tokens_nor_budget(client, devnet, task, home):
    founder, key = enrolled(client, devnet), funded(client, devnet)
    name, before = f"desks-{key.address[-8:]}", client.account(key.address)
    priorchain.create_schema(client, founder, name, kind="classifier", labels=["a", "b"], open=True)
    member = priorchain.Member(client, key, name, rows(task, 0))
    with rejected(Reason.BAD_FILE, "only 0 of 48 records have a label"):
        member.run(rounds=1)
    for option, cause in [
        ({"sampling_rate": 0.5}, "leave out"),
        ({"holdout": rows(task, 1)}, "--holdout"),
    ]:
        with rejected(Reason.BAD_ARGUMENT, cause):
            member.run(rounds=1, **option)
    assert client.account(key.address) == before
    assert not any(one.releases for one in priorchain.privacy_spent(home))


def test_an_agent_and_a_validator_apart_share_one_release(client, devnet, task, home):
    key = enrolled(client, devnet)
    name = f"desks-{key.address[-8:]}"
    priorchain.create_schema(client, key, name, kind="classifier", labels=task.labels, interval=0)
    roles = [priorchain.Member(client, key, name, rows(task, 0, 1)) for _ in range(2)]
    roles[0].join()
    with ThreadPoolExecutor(2) as threads:
        runs = threads.submit(roles[0].run_agent, 2), threads.submit(roles[1].run_validator, 2)
        assert [run.result().rounds for run in runs] == [2, 2]
    assert len(stored(home)) == 1
    assert client.round(name, 2).aggregate.accepted
