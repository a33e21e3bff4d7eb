"""Rows in memory are read as the same rows in a file are."""

import datetime

import datasets
import numpy as np
import pandas as pd
import pytest

import priorchain
from priorchain.member.corpus import Corpus, Pair
from priorchain.member.corpus.limits import MAX_RECORD
from priorchain_ledger import Reason
from tests.in_process import rejected
from tests.member.corpus.files import as_lines, write

CALL = {"type": "function", "function": {"name": "light", "arguments": {"boiler": 7}}}
LAYOUTS = {
    "text": [{"text": "One\r\ntwo"}, {"text": None}, {"text": "café"}],
    "pairs": [{"prompt": "Why?", "completion": " Cold"}, {"prompt": "How?", "completion": None}],
    "numbers": [{"prompt": "Why?", "completion": 2}, {"prompt": "How?", "completion": 3}],
    "chats": [
        {
            "messages": [
                {"role": "user", "content": "Light it."},
                {"role": "assistant", "content": "", "tool_calls": [CALL]},
            ]
        },
        {
            "messages": [
                {"role": "user", "content": "Hi"},
                {"role": "assistant", "content": "Hello"},
            ]
        },
    ],
}
HOLDERS = {
    "list": list,
    "tuple": tuple,
    "DataFrame": pd.DataFrame,
    "nullable DataFrame": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "Dataset": datasets.Dataset.from_list,
    "Dataset as NumPy": lambda rows: datasets.Dataset.from_list(rows).with_format("numpy"),
    "Dataset.to_pandas": lambda rows: datasets.Dataset.from_list(rows).to_pandas(),
}


def read(records, **options):
    corpus = Corpus.find(records, **options)
    return list(corpus.records()), corpus.tally.dropped


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("rows", LAYOUTS.values(), ids=LAYOUTS)
def test_rows_give_the_records_that_their_file_gives(tmp_path, rows, hold):
    write(tmp_path, {"rows.jsonl": as_lines(rows)})
    expected = read(tmp_path / "rows.jsonl")
    assert expected[0]
    assert read(hold(rows)) == expected


@pytest.mark.parametrize("hold", [pd.DataFrame, datasets.Dataset.from_list])
def test_a_table_has_its_columns_found_as_a_csv_has_and_no_other_is_touched(hold):
    day = datetime.datetime(2026, 1, 1)
    table = hold([{"Prompt ": "Why?", "COMPLETION": " Cold", "Customer": 7, "opened": day}])
    (record,), _ = read(table, unit_field="customer")
    assert (record, record.unit) == (Pair("Why?", " Cold"), "7")
    with rejected(Reason.BAD_FILE, r"has no 'body', only \['Prompt '"):
        read(table, field="body")


def test_a_datasets_own_transform_is_what_is_read():
    secret = datasets.Dataset.from_list([{"text": "card 4000 0000"}])
    redacted = secret.with_transform(lambda batch: {"text": ["card"] * len(batch["text"])})
    assert priorchain.preview(redacted).examples[0].text == "card"


def test_numpy_values_are_read_as_plain_ones():
    row = {"prompt": np.str_("Why?"), "completion": np.int64(2), "model": object()}
    assert read([row])[0] == [Pair("Why?", "2")]


def nested(depth):
    return {"messages": [nested(depth - 1)]} if depth else {}


def cyclic():
    row = {"messages": []}
    row["messages"].append(row)
    return row


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (lambda: ("Why?", " Cold"), "row 1 is a tuple, and not a dict"),
        (lambda: {"body": "Why?"}, r"row 1 has no 'text' .* only \['body'\]"),
        (lambda: {"text": b"Why?"}, "row 1 cannot be written as JSON: it holds a bytes"),
        (lambda: {"text": "a\0"}, "row 1 has a NUL"),
        (lambda: {"text": "a" * MAX_RECORD}, "row 1 is longer than the limit"),
        (lambda: nested(60), "row 1 is nested more than"),
        (cyclic, "row 1 is nested more than"),
    ],
)
def test_a_bad_row_is_named(row, cause):
    with rejected(Reason.BAD_FILE, f"cannot read the list: {cause}"):
        read([{"text": "good"}, row()])


@pytest.mark.parametrize(
    "records",
    [{"text": ["a"]}, datasets.DatasetDict(), iter([{"text": "a"}]), pd.Series(["a"]), b"a", 7],
    ids=lambda records: type(records).__name__,
)
def test_what_holds_no_rows_or_can_be_read_only_once_is_refused(records):
    with rejected(Reason.BAD_ARGUMENT, "give a path, a list of dicts"):
        read(records)


@pytest.mark.parametrize("text", ["My card is late", "My card is late. " * 100])
def test_a_string_is_a_path_and_never_a_record(text):
    with rejected(Reason.BAD_FILE, "there is no file or folder My card is late"):
        read([text])


def test_a_report_of_what_was_read_shows_none_of_it():
    found = priorchain.preview([{"text": "secret"}, {"text": ""}], examples=0)
    assert (found.read.documents, found.read.dropped.total()) == (1, 1)
    assert "secret" not in repr(found)
