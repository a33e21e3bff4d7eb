import shutil
import sqlite3
import struct
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from priorchain.member.privacy.budgets import Budget, Plan, spendings
from priorchain_ledger import Reason, Rejected
from tests.in_process import rejected

pytestmark = pytest.mark.slow

PLAN = Plan("a", epsilon=1.0, delta=1e-5, releases=6, sampling_rate=1.0)


@pytest.fixture
def home(tmp_path):
    return tmp_path


def drain(budget):
    return len(list(iter(budget.draw, None)))


def test_a_restart_or_another_plan_draws_nothing_for_free(home):
    first = Budget(home, PLAN).draw()
    (spent,) = spendings(home)
    assert (spent.releases, spent.releases_left(), 0 < spent.spent() < 1) == (1, 5, True)
    again = Budget(home, replace(PLAN, releases=1_000, sampling_rate=0.01))
    assert again.draw() == first
    assert drain(again) == 4
    assert drain(Budget(home, PLAN)) == 0
    assert spendings(home)[0].spent() == pytest.approx(1, rel=0.01)
    assert (home / "privacy.db").stat().st_mode & 0o077 == 0


def test_a_larger_epsilon_counts_what_was_spent_and_a_smaller_one_gives_nothing(home, caplog):
    drain(Budget(home, PLAN))
    assert drain(Budget(home, replace(PLAN, epsilon=0.5))) == 0
    assert "has spent ε = 1.00 of 0.5" in caplog.text
    more = drain(Budget(home, replace(PLAN, epsilon=2)))
    (spent,) = spendings(home)
    assert (spent.releases, spent.epsilon, spent.releases_left()) == (6 + more, 2, 0)
    assert 1.9 < spent.spent() <= 2


def test_two_processes_share_one_budget(home):
    program = (
        "import sys, pathlib; from priorchain.member.privacy.budgets import Budget, Plan;"
        f"budget = Budget(pathlib.Path(sys.argv[1]), {replace(PLAN, releases=40)});"
        "print(len(list(iter(budget.draw, None))))"
    )
    command = [sys.executable, "-c", program, home]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    assert sum(int(one.communicate()[0]) for one in both) == 40


def test_a_unit_stays_with_the_budget_that_had_it_first(home):
    one, other = (Budget(home, replace(PLAN, name=name, unit="customer")) for name in "ab")
    assert list(one.claim([(b"ann", b"hello", [])])) == []
    assert list(other.claim([(b"ann", b"new", []), (b"bob", b"hello", [])])) == [b"ann"]
    assert list(one.claim([(b"ann", b"hello", []), (b"bob", b"bye", [])])) == [b"bob"]
    by_record = Budget(home, replace(PLAN, name="c"))
    assert list(by_record.claim([(b"hello", b"hello", [])])) == [b"hello"]
    assert list(other.claim([(b"ann.0", b"hi", [b"ann"])])) == [b"ann.0"]
    with rejected(Reason.BAD_ARGUMENT):
        Budget(home, PLAN)


def test_a_damaged_or_newer_file_stops_every_release(home):
    budget, file = Budget(home, PLAN), home / "privacy.db"
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 3")
    with rejected(Reason.BAD_FILE):
        budget.draw()
    file.write_bytes(b"not a database" * 100)
    with rejected(Reason.BAD_FILE):
        budget.draw()
    file.unlink()
    with rejected(Reason.BAD_FILE):
        budget.draw()


def test_a_running_process_notices_an_older_copy_even_if_the_journal_went_back_too(home):
    budget = Budget(home / "now", PLAN)
    budget.draw()
    shutil.copytree(home / "now", home / "older")
    budget.draw()
    shutil.copytree(home / "older", home / "now", dirs_exist_ok=True)
    with rejected(Reason.BAD_FILE, "has made 2 releases"):
        budget.draw()


def test_no_flipped_bit_gives_more_room(home):
    drain(Budget(home, PLAN))
    shutil.rmtree(home / "journal")
    file, refusals = home / "privacy.db", 0
    whole, before = file.read_bytes(), spendings(home)
    row_end = whole.index(struct.pack(">d", before[0].mechanism.noise_multiplier)) + 12
    for bit in range(8 * (row_end - 32), 8 * row_end):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        file.write_bytes(damaged)
        try:
            assert spendings(home) == before
        except Rejected:
            refusals += 1
    assert refusals > 150
