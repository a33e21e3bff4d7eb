"""Files as help desks, pandas and `datasets` export them."""

import json
import subprocess
import tracemalloc

import datasets
import pyarrow as pa
import pyarrow.feather
import pytest

from priorchain.member.corpus import Chat, Corpus, Pair
from priorchain.member.corpus.holdout import Mark, Marks, PinnedHoldout, _items
from priorchain.member.privacy.counting import Hashed, other_keys, unit_key
from priorchain_ledger import Reason
from tests.in_process import rejected
from tests.member.corpus.files import as_lines, read, texts, write

QA = {"question_field": "text", "answer_field": "label"}
PAIRS = [{"prompt": "Late?", "completion": "post"}, {"prompt": "Twice?", "completion": "bills"}]
TABLE = "prompt,completion\nLate?,post\nTwice?,bills\n"


def turns(*roles):
    return {"messages": [{"role": role, "content": f"from {role}"} for role in roles]}


def answers(corpus):
    def of(record):
        if isinstance(record, Chat):
            return [record.messages[at]["content"] for at in record.answers]
        return [record.completion]

    return [answer for record in corpus.records() for answer in of(record)]


@pytest.fixture
def find(tmp_path):
    def corpus(name, content, **options):
        write(tmp_path, {name: content if isinstance(content, str | bytes) else as_lines(content)})
        return Corpus.find([tmp_path / name], **options)

    return corpus


@pytest.mark.parametrize(
    ("name", "content", "options", "learned", "dropped"),
    [
        ("a.jsonl", [{"text": "a", "label": b} for b in (False, True)], QA, ["false", "true"], 0),
        ("a.csv", "prompt,completion,label\na,yes,True\nb,no,False\n", {}, ["yes"], 1),
        ("a.csv", "text,label\na,2.0\nb,\nc,2\n", QA, ["2", "2"], 1),
        ("a.jsonl", [{"text": "a", "label": ["post", "bills"]}], QA, ["post, bills"], 0),
        ("a.jsonl", [{"instruction": "a", "output": {"n": 2}}], {}, ['{"n": 2}'], 0),
        ("a.jsonl", [{"instruction": "a", "output": "b", "text": "a b"}], {}, ["b"], 0),
        ("a.jsonl", [turns("customer", "bot", "agent")], {}, ["from bot", "from agent"], 0),
        ("a.jsonl", [turns("user", "clerk")], {"answer_role": ["clerk"]}, ["from clerk"], 0),
        ("a.jsonl", [{"messages": {"role": ["user", "gpt"], "content": ["a", "b"]}}], {}, ["b"], 0),
        ("a.json", json.dumps({"version": 1, "data": PAIRS}), {}, ["post", "bills"], 0),
        ("a.json", json.dumps({"a": PAIRS, "b": PAIRS[1:]}), {"rows": "b"}, ["bills"], 0),
        ("a.csv", TABLE.replace("t\n", "t,\n").replace("s\n", "s,\n"), {}, ["post", "bills"], 0),
        ("a.csv", TABLE + TABLE, {}, ["post", "bills"] * 2, 1),
        (
            "a.jsonl.zstd",
            pa.compress(as_lines(PAIRS).encode(), "zstd", asbytes=True),
            {},
            ["post", "bills"],
            0,
        ),
    ],
)
def test_what_is_learned(find, name, content, options, learned, dropped):
    corpus = find(name, content, **options)
    assert (answers(corpus), corpus.tally.dropped.total()) == (learned, dropped)


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.csv", "text,label\na,post\n", "--question-field text --answer-field label"),
        ("a.csv", "Late?,post\nTwice?,bills\n", "add a row of column names"),
        ("a.json", '{"prompt": {"0": "a"}, "completion": {"0": "b"}}', 'orient="records"'),
    ],
)
def test_an_ambiguous_file_is_refused_with_a_way_to_read_it(find, name, content, advice):
    with rejected(Reason.BAD_FILE, advice):
        list(find(name, content).records())


@pytest.mark.parametrize(
    ("name", "content", "options", "warning"),
    [
        ("a.csv", "text,label\na,bills\nb,Bills \n", QA, "differ only in spaces or case"),
        ("a.csv", "text,category\na,bills\n", {}, "'category' is not read"),
        ("a.jsonl", [turns("user", "bot", "clerk")], {}, "'clerk' are not learned"),
    ],
)
def test_what_may_be_misread_is_said(find, name, content, options, warning):
    corpus = find(name, content, **options)
    assert list(corpus.records())
    assert warning in corpus.tally.warnings[0]


def test_a_subject_and_a_body_are_one_question(find):
    fields = {"question_field": ["Subject", "Body"], "answer_field": "Group"}
    chats = find("a.csv", "Subject,Body,Group\nLate,Very.,post\nTwice,,bills\n", **fields).records()
    assert [chat.messages[0]["content"] for chat in chats] == ["Late\n\nVery.", "Twice"]


def test_classes_are_read_by_name_and_a_row_with_none_is_dropped(tmp_path):
    table = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "label": [1, -1, 0]})
    table = table.cast_column("label", datasets.ClassLabel(names=["post", "bills"]))
    table.to_parquet(tmp_path / "a.parquet")
    table.save_to_disk(tmp_path / "saved")
    for source in (tmp_path / "a.parquet", tmp_path / "saved", table):
        assert answers(Corpus.find(source, **QA)) == ["bills", "post"]


def test_a_column_of_views_is_measured_by_what_it_holds(tmp_path):
    column = pa.array([f"{n} " + "word " * 200 for n in range(25_000)], pa.string_view())
    pyarrow.feather.write_feather(pa.table({"text": column}), tmp_path / "a.arrow", "uncompressed")
    assert len(read(tmp_path / "a.arrow")) == 25_000


def test_a_compressed_batch_is_refused_before_it_is_expanded(tmp_path):
    table = pa.table({"text": ["a" * 10**6] * 200})
    pyarrow.feather.write_feather(table, tmp_path / "a.arrow", "zstd")
    pool = pa.proxy_memory_pool(usual := pa.default_memory_pool())
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        with rejected(Reason.BAD_FILE, "expand"):
            read(tmp_path / "a.arrow")
        assert pool.max_memory() + tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(usual)


def test_only_a_data_sets_training_rows_are_read(tmp_path):
    pyarrow.feather.write_feather(pa.table({"text": ["kept"]}), tmp_path / "train.arrow")
    others = {name: as_lines([{"text": name}]) for name in ("test.jsonl", "validation.jsonl")}
    others |= {"cache-1a2b.arrow": "", "myset.py": "import datasets", "README.md": "A card"}
    write(tmp_path, others)
    corpus = Corpus.find([tmp_path])
    assert texts(corpus) == ["kept"]
    assert {file.name for file in corpus.tally.skipped} == others.keys()
    assert read(tmp_path / "test.jsonl") == ["test.jsonl"]


def test_a_linked_worktree_keeps_its_repositorys_exclusions(tmp_path):
    main, linked = tmp_path / "main", tmp_path / "linked"
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-C", main]
    main.mkdir()
    for step in (["init"], ["commit", "--allow-empty", "-m", "a"], ["worktree", "add", linked]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    write(tmp_path, {"main/.git/info/exclude": "secret.txt"})
    write(linked, {"secret.txt": "secret", "a.txt": "a"})
    assert read(linked) == ["a"]


def exchange(question, answer):
    said = {"user": question, "assistant": answer}
    return Chat(tuple({"role": role, "content": text} for role, text in said.items()), (1,))


LISTED = json.dumps(turns("user")["messages"]), json.dumps(turns("assistant")["messages"])


@pytest.mark.parametrize(
    ("row", "options", "in_release_0_2"),
    [
        ({"text": "a", "label": "3.0"}, QA, exchange("a", "3.0")),
        ({"text": "a", "label": "True"}, QA, exchange("a", "True")),
        ({"prompt": LISTED[0], "completion": LISTED[1]}, {}, Pair(*LISTED)),
        (
            {"subject": "s", "text": "a", "label": "b"},
            QA | {"question_field": ["subject", "text"]},
            exchange("a", "b"),
        ),
        ({"instruction": "a", "output": "b", "text": "a b"}, {}, {"layout": "text"}),
    ],
)
def test_a_row_that_is_now_read_otherwise_stays_claimed(
    find, tmp_path, row, options, in_release_0_2
):
    old = in_release_0_2
    if isinstance(old, dict):
        (old,) = find("a.jsonl", [row], **old).records()
    corpus = find("a.jsonl", [row], **options)
    (new,) = corpus.records()
    assert new != old

    hashed = Hashed(old)
    marks = tuple(map(Mark.of, _items(hashed.record)))
    assert hashed.content_key in other_keys(new)
    Marks(marks=marks).save(tmp_path / "holdout.json")
    assert not list(
        PinnedHoldout.kept_in(tmp_path / "holdout.json", corpus).outside(corpus).records()
    )


def test_a_customer_stays_claimed_under_the_old_spelling(find):
    (record,) = find("a.csv", "text,id\na,1041.0\n", unit_field="id").records()
    assert (record.unit, unit_key("1041.0") in other_keys(record)) == ("1041", True)
