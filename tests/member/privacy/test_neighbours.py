"""Two members whose files differ in one unit, through the real reader and the real loop.

Their curators are changed to release the same noise and none of the sum. So anything that differs
between the two on the chain has gone round the noise, and is a leak.
"""

import csv
import io
import json
import random
from collections import defaultdict
from itertools import count

import numpy as np
import pytest

import priorchain
from priorchain.member.corpus import watch
from priorchain.member.kinds.adapter import private_learning
from priorchain.member.privacy.curator import Curator, Release
from priorchain.member.rounds.signals import Abandoned
from tests.live import enrolled

RELEASES = 6
FILES = 2
COLUMNS = ["customer", "prompt", "completion"]
MALFORMED = {
    "jsonl": [b'{"prompt": 5}', b'{"prompt": "Why is', b"[", b"\xff", b"[" * 5_000, b'"'],
    "csv": [b"one,cell too,many,here", b'zed,"never closed, one', b"\xff,\x00", b"short"],
    "tsv": [b'zed\t"5" inch nail\t one', b'zed\t"open\t one', b"\xff\t\x00", b"short"],
}


def line(suffix, row):
    if suffix == "jsonl":
        return json.dumps(dict(zip(COLUMNS, row, strict=True))).encode()
    text = io.StringIO()
    csv.writer(text, delimiter="\t" if suffix == "tsv" else ",", lineterminator="").writerow(row)
    return text.getvalue().encode()


class Story:
    """What a seed decides: the files in each round, the unit that differs, and the mishaps."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.suffix, self.is_grouped = [*MALFORMED][seed % 3], seed % 2 == 0
        self.is_malformed, self._numbers = seed >= 6, count()
        self.versions = [[self._rows(8) for _ in range(FILES)]]
        for _ in range(RELEASES):
            self.versions.append([self._edited(rows) for rows in self.versions[-1]])
        own = self._rows(5 if self.is_grouped else 1, customer="zed")
        self.extra = chance.sample(MALFORMED[self.suffix], 3) if self.is_malformed else own
        self.places = [(chance.randrange(FILES), chance.randrange(4)) for _ in self.extra]
        self.restart_after, self.killed_in = chance.randint(1, 2), chance.randint(3, 4)

    def _rows(self, count, customer=None):
        def row(number):
            prompt = f"Why is boiler {number} cold?"
            return customer or f"c{number % 7}", prompt, self.chance.choice([" one", " two three"])

        return [line(self.suffix, row(next(self._numbers))) for _ in range(count)]

    def _edited(self, rows):
        return self.chance.choice([rows, rows + self._rows(3), rows[2:], [], [*rows, b"broken"]])

    def write(self, folder, round, *, with_extra):
        header = [] if self.suffix == "jsonl" else [line(self.suffix, COLUMNS)]
        files = [list(rows) for rows in self.versions[round]]
        for extra, (file, at) in zip(self.extra * with_extra, self.places, strict=False):
            files[file].insert(at, extra)
        for number, rows in enumerate(files):
            (folder / f"{number}.{self.suffix}").write_bytes(b"\n".join([*header, *rows, b""]))


@pytest.fixture
def sums(monkeypatch):
    """The clipped sums that each home's curators made, before their noise."""
    found = defaultdict(list)

    def only_noise(curator, total, mechanism):
        made = found[curator.allowance.home]
        made.append(total)
        if len(made) == found["killed in"]:
            raise Abandoned  # it has paid, and leaves at once
        return Release(np.random.default_rng(len(made)).normal(size=len(total)), 1.0)

    monkeypatch.setattr(Curator, "_with_noise", only_noise)
    monkeypatch.setattr(private_learning, "CLIP", 1e-4)  # so that every unit needs clipping
    for name in ("POLL_SECONDS", "SETTLING_SECONDS", "_REST"):
        monkeypatch.setattr(watch, name, 0)
    return found


def live_through(story, client, key, name, home, *, with_extra):
    (folder := home / "records").mkdir(parents=True)
    options = {"private_rounds": RELEASES, "sampling_rate": 1, "until_converged": True}
    options["privacy_unit"] = "customer" if story.is_grouped else None

    def run(rounds=None):
        story.write(folder, 0, with_extra=with_extra)  # with no records it would not start
        member = priorchain.Member(client, key, name, folder, home=home, **options)
        member.run(rounds, on_round=lambda r: story.write(folder, r.number, with_extra=with_extra))

    run(story.restart_after)
    with pytest.raises(Abandoned):
        run()
    run()


def published(client, name):
    def turns(round):
        votes = [(vote.act, list(vote.gains)) for vote in (*round.validations, *round.appraisals)]
        return [(one.act, one.prior_id) for one in round.submissions], votes

    return [(round.outcome, round.bank_id, turns(round)) for round in client.rounds(name)]


@pytest.mark.parametrize("seed", range(12))
def test_one_unit_moves_each_sum_by_one_at_most_and_nothing_else(
    seed, client, devnet, private_design, sums, tmp_path
):
    story, seen = Story(seed), []
    sums["killed in"] = story.killed_in
    for with_extra in (False, True):
        key, home = enrolled(client, devnet), tmp_path / str(with_extra)
        name = client.account(key.address).name
        priorchain.create_schema(client, key, name, private_design, interval=0)
        live_through(story, client, key, name, home, with_extra=with_extra)
        seen.append((published(client, name), priorchain.privacy_spent(home)))

    assert seen[0] == seen[1]
    rounds, (budget,) = seen[0]
    assert (len(rounds), budget.releases, budget.releases_left) == (RELEASES - 1, RELEASES, 0)
    pairs = zip(sums[tmp_path / "False"], sums[tmp_path / "True"], strict=True)
    distances = [np.linalg.norm(one - other) for one, other in pairs]
    assert len({round(np.linalg.norm(one), 3) for one in sums[tmp_path / "False"]}) > 2
    if story.is_malformed:
        assert max(distances) < 1e-3
    else:
        assert distances == pytest.approx([1] * RELEASES, abs=1e-3)
