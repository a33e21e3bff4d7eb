import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from priorchain.member.privacy.budgets import Budget, Plan, spendings
from priorchain_ledger import Reason
from tests.in_process import rejected

pytestmark = pytest.mark.slow

PLAN = Plan("a", epsilon=1.0, delta=1e-5, releases=6, sampling_rate=1.0)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "privacy.db"


def drain(budget):
    return len(list(iter(budget.draw, None)))


def test_a_restart_or_another_plan_draws_nothing_for_free(file):
    first = Budget(file, PLAN).draw()
    (spent,) = spendings(file)
    assert (spent.releases, spent.releases_left(), 0 < spent.spent() < 1) == (1, 5, True)
    again = Budget(file, replace(PLAN, releases=1_000, sampling_rate=0.01))
    assert again.draw() == first
    assert drain(again) == 4
    assert drain(Budget(file, PLAN)) == 0
    assert spendings(file)[0].spent() == pytest.approx(1, rel=0.01)
    assert file.stat().st_mode & 0o077 == 0


def test_a_larger_epsilon_counts_what_was_spent_and_a_smaller_one_gives_nothing(file, caplog):
    drain(Budget(file, PLAN))
    assert drain(Budget(file, replace(PLAN, epsilon=0.5))) == 0
    assert "has spent ε = 1.00 of 0.5" in caplog.text
    more = drain(Budget(file, replace(PLAN, epsilon=2)))
    (spent,) = spendings(file)
    assert (spent.releases, spent.epsilon, spent.releases_left()) == (6 + more, 2, 0)
    assert 1.9 < spent.spent() <= 2


def test_two_processes_share_one_budget(file):
    program = (
        "import sys, pathlib; from priorchain.member.privacy.budgets import Budget, Plan;"
        f"budget = Budget(pathlib.Path(sys.argv[1]), {replace(PLAN, releases=40)});"
        "print(len(list(iter(budget.draw, None))))"
    )
    command = [sys.executable, "-c", program, file]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    assert sum(int(one.communicate()[0]) for one in both) == 40


def test_a_unit_stays_with_the_budget_that_had_it_first(file):
    one, other = (Budget(file, replace(PLAN, name=name, unit="customer")) for name in "ab")
    assert list(one.claim([(b"ann", b"hello")])) == []
    assert list(other.claim([(b"ann", b"new"), (b"bob", b"hello")])) == [b"ann"]
    assert list(one.claim([(b"ann", b"hello"), (b"bob", b"bye")])) == [b"bob"]
    with rejected(Reason.BAD_ARGUMENT):
        list(Budget(file, replace(PLAN, name="c")).claim([(b"hello", b"hello")]))
    with rejected(Reason.BAD_ARGUMENT):
        Budget(file, PLAN)


def test_a_damaged_or_newer_file_stops_every_release(file):
    budget = Budget(file, PLAN)
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 2")
    with rejected(Reason.BAD_FILE):
        budget.draw()
    file.write_bytes(b"not a database" * 100)
    with rejected(Reason.BAD_FILE):
        budget.draw()
    file.unlink()
    with rejected(Reason.BAD_FILE):
        budget.draw()
