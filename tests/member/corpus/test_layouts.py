import csv
import json

import pytest

from priorchain.member.corpus import Chat, Corpus, Pair, Text
from priorchain_ledger import Reason
from tests.in_process import rejected
from tests.member.corpus.files import as_lines, write


def said(role, content, **more):
    return {"role": role, "content": content, **more}


SYSTEM, ASKED, ANSWER = said("system", "Be brief."), said("user", "Why?"), said("assistant", "So.")
EXCHANGE = Chat((ASKED, ANSWER), (1,))
FUNCTION = {"name": "set", "parameters": {"type": "object"}}
TOOL = {"type": "function", "function": FUNCTION}
CALL = {"type": "function", "function": {"name": "set", "arguments": {"valve": 1}}}


@pytest.fixture
def read(tmp_path):
    def records(*rows, **options):
        write(tmp_path, {"a.jsonl": as_lines(rows)})
        corpus = Corpus.find([tmp_path / "a.jsonl"], **options)
        records.dropped = corpus.tally.dropped
        return list(corpus.records())

    return records


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [ASKED, ANSWER]},
        {"messages": json.dumps([ASKED, ANSWER])},
        {"text": None, "messages": [ASKED, ANSWER], "prompt": "Why?", "tools": None},
        {"messages": [said("Human", "Why?"), said("model", [{"type": "text", "value": "So."}])]},
        {"conversations": [{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "So."}]},
        {"instruction": "Why?", "input": "", "output": "So."},
        {"instruction": "Why?", "input": float("nan"), "output": "So."},
        {"instruction": "Why?", "response": "So."},
        {"prompt": [ASKED], "completion": [ANSWER], "label": True},
        {"conversations": [ASKED], "chosen": ANSWER, "rejected": said("assistant", "No.")},
    ],
)
def test_each_layout_gives_the_question_and_answer_and_no_other_key(read, row):
    assert read(row | {"owner": "private"}) == [EXCHANGE]


def test_strings_of_prompt_and_completion_are_kept_as_they_are(read):
    assert read({"prompt": "Q:\r\n", "completion": " A"}) == [Pair("Q:\n", " A")]


def test_answers_in_a_prompt_or_with_no_weight_are_not_learned(read):
    turns = [ASKED, ANSWER, ASKED, ANSWER]
    unweighted = [ASKED, ANSWER | {"weight": 0}, ASKED, ANSWER]
    rows = {"prompt": turns[:3], "completion": turns[3:]}, {"messages": unweighted}
    assert read(*rows) == [Chat(tuple(turns), (3,))] * 2
    assert read({"messages": [ANSWER, ASKED, ANSWER]})[0].answers == (2,)


def test_alpaca_keeps_its_input_system_and_history(read):
    row = {"instruction": "Add.", "input": "1 2", "output": 3, "history": [["Why?", "So."]]}
    last = said("user", "Add.\n\n1 2"), said("assistant", "3")
    assert read(row | {"system": "Be brief."}) == [Chat((SYSTEM, ASKED, ANSWER, *last), (2, 4))]


def test_named_keys_are_the_only_ones_read(read):
    row = {"q": "Why?", "a": "So.", "text": "all", "system": "private", "messages": [SYSTEM]}
    assert read(row, question_field="q", answer_field="a") == [EXCHANGE]
    assert read(row, field="a") == [Text(("So.",))]
    assert read(row, layout="text") == [Text(("all",))]
    assert read(row | {"instruction": "Why?", "output": "So.", "system": ""}, layout="alpaca") == [
        EXCHANGE
    ]
    with rejected(Reason.BAD_FILE, "line 1 has no 'sumary'"):
        read(row, field="sumary")


@pytest.mark.parametrize(
    "options",
    [
        {"question_field": "q"},
        {"field": "a", "layout": "text"},
        {"question_field": "q", "answer_field": "q"},
    ],
)
def test_options_that_contradict_each_other_are_refused(read, options):
    with rejected(Reason.BAD_ARGUMENT):
        read(**options)


def test_a_table_has_the_same_layouts(tmp_path):
    tables = {
        "a.csv": [["Instruction", "Input", "Output"], ["Why?", "", "So."]],
        "b.csv": [["id", "messages", "tools"], [1, json.dumps([ASKED, ANSWER]), ""]],
    }
    for name, rows in tables.items():
        with (tmp_path / name).open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=";").writerows(rows)
    assert list(Corpus.find([tmp_path]).records()) == [EXCHANGE] * 2


AS_STRING = {"name": "set", "arguments": '{"valve": 1}'}


@pytest.mark.parametrize(
    ("around", "call", "result"),
    [
        (
            {"tools": [TOOL]},
            said("assistant", None, tool_calls=[{"type": "function", "function": AS_STRING}]),
            said("tool", "Open."),
        ),
        (
            {"functions": [FUNCTION]},
            {"role": "assistant", "function_call": AS_STRING},
            said("function", "Open."),
        ),
        (
            {"tools": [{"name": "set", "input_schema": {"type": "object"}}]},
            said("assistant", [{"type": "tool_use", "name": "set", "input": {"valve": 1}}]),
            said("user", [{"type": "tool_result", "content": [{"type": "text", "text": "Open."}]}]),
        ),
        (
            {"tools": json.dumps([FUNCTION])},
            {"from": "function_call", "value": json.dumps(CALL["function"])},
            {"from": "observation", "value": "Open."},
        ),
        (
            {"tools": json.dumps([TOOL])},
            said("assistant", [{"type": "tool_call", "value": json.dumps(CALL["function"])}]),
            said("tool", [{"type": "text", "value": "Open."}]),
        ),
    ],
    ids=["openai", "older openai", "anthropic", "sharegpt", "llama-factory"],
)
def test_tools_calls_and_results_take_one_form(read, around, call, result):
    last = said("assistant", [{"type": "thinking", "thinking": "Hm."}, "So."])
    row = around | {"system": "Be brief.", "messages": [ASKED, call, result, last]}
    called = said("assistant", "", tool_calls=[CALL]), said("tool", "Open.")
    thought = ANSWER | {"reasoning_content": "Hm."}
    assert read(row) == [Chat((SYSTEM, ASKED, *called, thought), (2, 4), (TOOL,))]


def test_images_bad_examples_and_empty_records_are_counted(read):
    parts = [{"type": "image_url", "image_url": {"url": "a.png"}}, {"type": "text", "text": "Why?"}]
    empty = {"instruction": "Why?", "output": " "}, {"messages": []}, {"text": None}
    bad = {"prompt": "Why?", "completion": " No.", "label": False}
    assert read({"messages": [said("user", parts), ANSWER]}, bad, *empty) == [EXCHANGE]
    assert read.dropped == {
        "answers labelled false, as bad examples": 1,
        "image parts of messages": 1,
        "records with no text, question or answer": 3,
    }


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"body": "a"}, r"only \['body'\]: see --field"),
        ({"prompt": "a"}, r"only \['prompt'\]"),
        ({"text": 5}, "neither text nor"),
        ({"instruction": "a", "output": "b", "history": ["c"]}, "not a list of pairs"),
        ({"messages": ["a"]}, "a message without a role"),
        ({"messages": "[{role: user}]"}, "messages in a string that is not JSON"),
        ({"messages": [{"role": "user", "parts": ["a"]}]}, "no 'content' or 'value'"),
        ({"messages": [said("user", [{"type": "text", "body": "a"}])]}, "part of type 'text'"),
        ({"messages": [said("user", [{"type": "chart"}])]}, "part of type 'chart'"),
        ({"messages": [said("user", "a\0")]}, "a NUL"),
        ({"messages": [said("assistant", "", tool_calls=[{}])]}, "a tool call without a name"),
        ({"messages": [ASKED], "tools": [5]}, "a tool without a name"),
        ({"messages": [ASKED] * 10_001}, "limit of 10,000 messages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_record_that_would_be_misread_is_refused(read, row, cause):
    with rejected(Reason.BAD_FILE, f"a.jsonl: line 2 .*{cause}"):
        read({"text": "fine"}, row)
