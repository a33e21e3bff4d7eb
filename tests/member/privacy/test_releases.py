"""A classifier's releases. A text's feature here is a hash of it, so no model is needed."""

import math
import random
import shutil
import zlib

import numpy as np
import pytest

from priorchain.member.corpus import Labelled
from priorchain.member.privacy import releases, store
from priorchain.member.privacy.budgets import Budget, spendings
from priorchain.member.privacy.label_sums import COUNT_SHARE, LabelledUnits
from priorchain.member.privacy.options import PrivacyOptions
from priorchain.member.privacy.releases import LOOK_SECONDS, Releases
from priorchain.member.progress import logged
from priorchain_ledger import Reason
from tests.in_process import rejected

LABELS, FEATURES = ("a", "b", "c"), 40


def featurise(texts):
    rows = np.array([np.random.default_rng(zlib.crc32(t.encode())).random(FEATURES) for t in texts])
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def tickets(numbers, unit=""):
    return [
        (Labelled(f"ticket {n}", LABELS[n % 3], unit=unit and unit.format(n)), [n % 3])
        for n in numbers
    ]


class Member:
    def __init__(self, home, kind=Releases, now=0.0, **options):
        self.now, plan = now, PrivacyOptions(**{"epsilon": 3} | options).plan_for_series("s")
        self.releases = kind(Budget(home, plan), LABELS, FEATURES, clock=lambda: self.now)

    def read(self, records):
        self.releases.take_up(LabelledUnits(records), featurise, logged, is_start=False)
        return self

    def look(self):
        self.now += LOOK_SECONDS
        return self.releases.current()


class Noiseless(Releases):
    def _with_noise(self, exact, mechanism):
        return exact


def counts(release):
    return round(release.sums[:, -1].sum() / COUNT_SHARE)


def test_a_release_is_stored_and_a_restart_gets_the_same_one(tmp_path):
    (first,) = Member(tmp_path).read(tickets(range(90))).look()
    (again,) = Member(tmp_path).read(tickets(range(30))).look()
    (exact,) = Member(tmp_path / "twin", Noiseless).read(tickets(range(90))).look()
    assert (first.sums == again.sums).all()
    assert first.deviation == pytest.approx(1.39, abs=0.01)
    assert (first.sums - exact.sums).std() == pytest.approx(1.39, rel=0.35)
    (spending,) = spendings(tmp_path)
    assert (spending.releases, spending.spent()) == (1, pytest.approx(3, abs=0.01))


def test_reading_spends_nothing_and_claims_nothing(tmp_path):
    Member(tmp_path).read(tickets(range(90)))
    with store.transaction(tmp_path, "claims") as database:
        assert database.execute("SELECT count(*) FROM claims").fetchone() == (0,)
    assert spendings(tmp_path)[0].releases == 0


def test_a_few_new_records_wait_and_many_join_without_the_old_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(releases, "laplace", lambda scale: 0)
    member = Member(tmp_path, Noiseless).read(tickets(range(90)))
    member.look()
    assert len(member.read(tickets(range(95))).look()) == 1
    relabelled = [(Labelled("ticket 0", "c"), [2])]
    _, second = member.read([*tickets(range(1, 150)), *relabelled]).look()
    assert counts(second) == 60
    assert second.deviation == pytest.approx(1.79, abs=0.01)  # for three quarters of ε
    assert len(member.look()) == 2
    assert spendings(tmp_path)[0].spent() <= 3
    (*_, third) = Member(tmp_path, Noiseless, budget="march").read(tickets(range(152))).look()
    assert counts(third) == 2


def test_a_change_to_the_records_does_not_make_it_look(tmp_path):
    member = Member(tmp_path).read(tickets(range(90)))
    member.look()
    assert len(member.read(tickets(range(900))).releases.current()) == 1
    assert len(member.look()) == 2


def test_a_unit_counts_towards_one_release_only(tmp_path, monkeypatch):
    monkeypatch.setattr(releases, "laplace", lambda scale: 0)
    member, comers = Member(tmp_path, Noiseless), tickets(range(1_000, 1_020))
    for records in (tickets(range(9)), comers, tickets(range(100))):
        member.read(records).look()
    assert len(member.read([*comers, *tickets(range(115))]).look()) == 2
    assert counts(member.read([*comers, *tickets(range(140))]).look()[2]) == 60


def test_the_noise_on_the_threshold_and_on_the_count_take_a_quarter_of_epsilon(
    tmp_path, monkeypatch
):
    scales = []
    monkeypatch.setattr(releases, "laplace", lambda scale: scales.append(scale) or 0)
    member = Member(tmp_path).read(tickets(range(9)))
    member.look()
    member.look()
    assert sum(1 / scale for scale in scales) == pytest.approx(3 / 4)


def test_laplace_noise_has_its_scale():
    draws = np.array([releases.laplace(2) for _ in range(20_000)])
    assert (draws.mean(), abs(draws).mean()) == pytest.approx((0, 2), abs=0.15)
    assert (draws > 4).mean() == pytest.approx(math.exp(-2) / 2, abs=0.015)


@pytest.mark.parametrize("seed", range(6))
def test_one_customer_moves_all_releases_together_by_at_most_one(seed, tmp_path, monkeypatch):
    """Through edits, erasures and restarts, given that the releases fall at the same looks."""
    chance, due = random.Random(seed), []
    monkeypatch.setattr(Noiseless, "_are_enough", lambda self, number: due[-1])
    homes, found = [tmp_path / "without", tmp_path / "with"], []
    members = [Member(home, Noiseless, privacy_unit="who") for home in homes]
    for step in range(8):
        due.append(step == 7 or chance.random() < 0.5)
        others = tickets(chance.sample(range(200), 60), unit="{}")
        own = tickets(
            chance.sample(range(200), chance.choice([0, 1, 30]) + (step == 7)), unit="ann"
        )
        if chance.random() < 0.3:
            members = [Member(home, Noiseless, privacy_unit="who") for home in homes]
        found = [m.read(r).look() for m, r in zip(members, (others, others + own), strict=True)]
    moved = [np.linalg.norm(a.sums - b.sums) for a, b in zip(*found, strict=True)]
    assert sorted(moved)[-2] < 1e-4 < sorted(moved)[-1] <= 1 + 1e-4


def test_an_older_copy_of_the_store_releases_nothing(tmp_path):
    member = Member(tmp_path).read(tickets(range(90)))
    member.look()
    shutil.copy(store.file_in(tmp_path), tmp_path / "old")
    member.read(tickets(range(900))).look()
    shutil.copy(tmp_path / "old", store.file_in(tmp_path))
    with rejected(Reason.BAD_FILE, "is an older copy"):
        Member(tmp_path)


def test_a_second_process_takes_the_firsts_release_and_makes_no_empty_one(tmp_path, monkeypatch):
    monkeypatch.setattr(releases, "laplace", lambda scale: 0.0)
    first, second = (Member(tmp_path).read(tickets(range(60))) for _ in range(2))
    assert (len(first.look()), len(second.look())) == (1, 1)
