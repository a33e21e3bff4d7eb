import json

import datasets
import pandas as pd
import pytest

from priorchain.member.corpus import Corpus
from priorchain.member.corpus.corpus import Purpose
from priorchain.member.kinds.classifier.labels import Labels
from priorchain_ledger import Reason
from tests.in_process import rejected

ROWS = [("Late parcel", "shipping"), ("Charged twice", "billing"), ("Locked out", "login")]
NAMES = ["billing", "login", "shipping"]


def read(records, labels=NAMES, **options):
    listed, text = Labels.given(labels), Corpus.find(records, purpose=Purpose.LABELS, **options)
    found = [(one.prompt, *(listed.names[n] for n in ns)) for one, ns in listed.numbered(text)]
    return found, text.tally.dropped


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "parquet", "feather", None])
def test_every_format_gives_the_same_records(suffix, tmp_path):
    table, file = pd.DataFrame(ROWS, columns=["text", "label"]), tmp_path / f"a.{suffix}"
    writers = {
        "csv": lambda: table.to_csv(file, index=False),
        "tsv": lambda: table.to_csv(file, index=False, sep="\t"),
        "json": lambda: table.to_json(file, orient="records"),
        "jsonl": lambda: table.to_json(file, orient="records", lines=True),
        "parquet": lambda: table.to_parquet(file),
        "feather": lambda: table.to_feather(file),
    }
    if suffix:
        writers[suffix]()
    assert read(file if suffix else table)[0] == ROWS


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([False, True], ["false", "true"]),
        (["FALSE", "True "], ["false", "true"]),
        ([0, 1.0], ["0", "1"]),
        (["0.0", "1.00"], {"0": "late", "1": "lost"}),
        (["Late", ["lost"]], {"0": "late", "1": "lost"}),
    ],
)
def test_booleans_and_class_numbers(values, labels):
    rows = [{"text": text, "label": value} for text, value in zip("ab", values, strict=True)]
    assert read(rows, labels)[0] == list(zip("ab", labels, strict=True))


def test_a_class_label_is_read_by_its_name_and_minus_one_is_no_label(tmp_path):
    features = {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=NAMES)}
    columns = {"text": [*(text for text, _ in ROWS), "Hello"], "label": [2, 0, 1, -1]}
    data = datasets.Dataset.from_dict(columns, datasets.Features(features))
    data.to_parquet(tmp_path / "a.parquet")
    data.save_to_disk(tmp_path / "saved")
    for records in (data, tmp_path / "a.parquet", tmp_path / "saved" / "*.arrow"):
        found, dropped = read(records)
        assert (found, dropped.total()) == (ROWS, 1)


def test_a_subject_and_a_body_are_one_text(tmp_path):
    (file := tmp_path / "desk.csv").write_text(
        "Subject,Description,Group\nLate,It was due,Shipping\nCharged twice,,Billing\n"
    )
    expected = [("Late\n\nIt was due", "shipping"), ("Charged twice", "billing")]
    named = {"question_field": ["Subject", "Description"], "answer_field": "Group"}
    assert read(file, **named)[0] == expected
    file.write_text(file.read_text().replace("Description,Group", "Body,Label"))
    assert read(file)[0] == expected


def test_an_adapters_records_serve_too():
    chat = [{"role": "user", "content": "Locked out"}, {"role": "assistant", "content": "login"}]
    rows = [{"prompt": "Late parcel", "completion": " shipping"}, {"messages": chat}]
    assert read(rows)[0] == [ROWS[0], ROWS[2]]


def test_a_label_off_the_list_is_counted_with_the_nearest_and_most_cannot_be():
    rows = [{"text": text, "label": label} for text, label in [*ROWS, ("Fee", "biling")]]
    found, dropped = read(rows)
    (cause,) = dropped
    assert (found, dropped[cause]) == (ROWS, 1)
    assert "'biling', which is not on the list (the nearest is 'billing')" in cause
    with rejected(Reason.BAD_FILE, "only 1 of 4 records have a label of the schema"):
        read(rows, ["login", "other"])
    with rejected(Reason.BAD_FILE, "Numbers are not guessed at"):
        read([{"text": "Fee", "label": 1}])


def test_files_without_labels_are_refused_by_name(tmp_path):
    (tmp_path / "a.txt").write_text("Late parcel")
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": "Late parcel", "team": "x"}))
    with rejected(Reason.BAD_FILE, "a.txt: it has no labels"):
        read(tmp_path / "a.txt")
    with rejected(Reason.BAD_FILE, "the label's with --answer-field"):
        read(tmp_path / "a.jsonl")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_as_a_spreadsheet_saves_it(encoding, tmp_path):
    text = 'café\t"Coffee, ""to go"""\t\r\n\r\n"tea, hot"\t\t\r\n  milk \r\n'
    (file := tmp_path / "labels.txt").write_bytes(text.encode(encoding))
    assert Labels.given(file).described == {"café": 'Coffee, "to go"', "tea, hot": "", "milk": ""}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\nb\nA ", "line 3 repeats the label 'A' of line 1"),
        ("a,b,c", "two labels or more"),
        ("a\n" + "b" * 101, "line 2 needs a label of 1 to 100"),
        ("a\nb\x1b[2J", "line 2 has a character"),
        ("\n".join(map(str, range(1_001))), "line 1001 is past the limit"),
        ("billing,Charges\npost,Parcels", "every line has a ',': put a tab"),
        ("# Exported today\na\nb", "line 1 is a comment"),
        ('a\t"two\nlines"\nb', "line 1 is .* part of a quoted cell"),
    ],
    ids=["twice", "one", "long", "control", "many", "commas", "comment", "open quote"],
)
def test_a_bad_list_is_refused_at_its_line(text, cause, tmp_path):
    (file := tmp_path / "labels.txt").write_text(text)
    with rejected(Reason.BAD_FILE, cause):
        Labels.given(file)
