import argparse
import inspect
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from priorchain.member.corpus import Corpus
from priorchain.member.corpus.holdout import GivenHoldout, PinnedHoldout
from priorchain.member.corpus.passages import passages
from priorchain.member.corpus.records import plain_text
from priorchain_ledger import Reason
from tests.in_process import rejected

PROSE = inspect.getsource(argparse)
LAYOUTS = {
    "pairs": lambda n: {"prompt": f"Question {n}?", "completion": " Yes"},
    "text": lambda n: {"text": f"Note {n}."},
    "chats": lambda n: {
        "messages": [{"role": "user", "content": f"{n}?"}, {"role": "assistant", "content": "Yes"}]
    },
}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("text").mkdir()


def write(name, numbers, layout="pairs"):
    Path(name).write_text("".join(json.dumps(LAYOUTS[layout](n)) + "\n" for n in numbers))


def contents(corpus):
    return ["".join(plain_text(record)) for record in corpus.records()]


def sides(holdout=None):
    text = Corpus.find(["text"])
    holdout = holdout or PinnedHoldout.kept_in(Path("holdout.json"), text)
    return contents(holdout.outside(text)), contents(holdout.inside(text))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_holdout_takes_only_new_records_as_records_come_move_and_repeat(layout):
    write("text/a.jsonl", range(200), layout)
    trained_on, held = sides()
    assert (len(trained_on), len(held)) == (180, 20)

    write("text/a.jsonl", range(2_000, 99, -1), layout)
    write("text/b.jsonl", range(200), layout)
    learned, still_held = sides()
    assert set(held) < set(still_held)
    assert not set(trained_on) & set(still_held)
    assert 140 < len(set(still_held)) < 260
    assert set(learned) == set(contents(Corpus.find(["text"]))) - set(still_held)


def test_a_label_that_comes_later_reaches_the_holdout():
    write("text/a.jsonl", range(1_000))
    sides()
    later = ({"prompt": f"Lost card {n}", "completion": " New"} for n in range(70))
    Path("text/b.jsonl").write_text("\n".join(map(json.dumps, later)))
    assert 4 <= sum(one.endswith("New") for one in sides()[1]) <= 14


def test_a_record_with_a_corrected_answer_is_not_new():
    write("text/a.jsonl", range(200))
    trained_on, _ = sides()
    Path("text/a.jsonl").write_text(Path("text/a.jsonl").read_text().replace("Yes", "No"))
    write("text/b.jsonl", range(200))
    assert not {one.replace("No", "Yes") for one in sides()[1]} & set(trained_on)


def test_a_holdout_of_release_0_2_takes_nothing_that_may_have_been_trained_on():
    write("text/a.jsonl", range(200))
    _, held = sides()
    Path("holdout.db").unlink()  # which that release did not keep
    write("text/a.jsonl", range(400))
    assert sides()[1] == held
    write("text/a.jsonl", range(600))
    assert min(int(one[9:-5]) for one in set(sides()[1]) - set(held)) >= 400


@pytest.mark.parametrize(("records", "held"), [(4, 1), (40, 10), (100, 16), (12_000, 500)])
def test_its_size_follows_the_first_text(records, held):
    write("text/a.jsonl", range(records))
    assert len(sides()[1]) == held


def test_too_little_text_pins_nothing():
    write("text/a.jsonl", [1, 2, 3, 3, 3])
    with rejected(Reason.BAD_FILE, "has 3 different records"):
        sides()
    assert not Path("holdout.json").exists()


def test_one_long_file_may_grow_at_its_end_and_be_saved_on_windows():
    Path("text/a.py").write_text(PROSE[:40_000])
    (learned,), held = sides()
    assert len(held) > 10
    assert not any(passage in learned for passage in held)
    assert sorted(" ".join([learned, *held]).split()) == sorted(PROSE[:40_000].split())

    Path("text/a.py").write_text(PROSE, "utf-8-sig", newline="\r\n")
    (learned,), still_held = sides()
    assert still_held[: len(held)] == held
    assert all(PROSE.rindex(one) > 39_000 for one in still_held[len(held) :])
    assert sorted(" ".join([learned, *still_held]).split()) == sorted(PROSE.split())


def test_text_that_is_appended_to_a_held_note_is_learned_without_the_note():
    notes = {Path(f"text/{n}.txt"): f"Note {n}: {PROSE[300:400]}".strip() for n in range(8)}
    for file, note in notes.items():
        file.write_text(note)
    _, held = sides()
    for file, note in notes.items():
        file.write_text(f"{note}\nLater.")
    learned, still_held = sides()
    assert (still_held, learned.count("Later.")) == (held, 2)


def test_deleted_records_leave_the_holdout_and_no_old_one_takes_their_place():
    write("text/a.jsonl", range(200))
    _, held = sides()
    write("text/a.jsonl", range(100, 400))
    holdout = PinnedHoldout.kept_in(Path("holdout.json"), Corpus.find(["text"]))
    _, left = sides(holdout)
    old = {one for one in left if int(one[9:-5]) < 200}
    assert old < set(held)
    assert holdout.missing == len(held) - len(old)
    assert "Question" not in Path("holdout.json").read_text()


def test_a_given_holdout_is_not_learned_even_from_a_copy():
    write("text/a.jsonl", range(10))
    write("text/holdout.jsonl", range(8, 12))
    learned, _ = sides(GivenHoldout(Corpus.find(["text/holdout.jsonl"])))
    assert learned == [f"Question {n}? Yes" for n in range(8)]


@given(st.lists(st.sampled_from(["\n", " ", "word", "x" * 700, "a b " * 200])), st.data())
def test_passages_add_up_and_do_not_depend_on_chunks_or_on_what_follows(chunks, data):
    text = "".join(chunks)
    whole = list(passages(chunks))
    assert ("".join(whole), list(passages([text]))) == (text, whole)
    *closed, _ = list(passages([text[: data.draw(st.integers(0, len(text)))]])) or [""]
    assert whole[: len(closed)] == closed


def test_an_insertion_moves_only_the_cuts_near_it():
    before = set(passages([PROSE]))
    assert len(before - set(passages(["A new first line.\n" * 9, PROSE]))) <= 3 < len(before) / 20
