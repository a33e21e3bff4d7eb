"""The same rows give the same records, whichever format pandas or `datasets` saved them in."""

import random

import datasets
import pandas as pd
import pytest

from priorchain.member.corpus import Corpus
from priorchain.member.corpus.corpus import Purpose

WORDS = [
    "late",
    "café",
    "請求",
    "a,b",
    "c;d",
    'say "hi"',
    "x\ny",
    "1\t2",
    "=1+1",
    "NA",
    "null",
    "[x]",
    "\\n",
]
LABELS = {
    "names": ["billing", "card lost", "NA"],
    "numbers": [0, 1, 17],
    "truths": [True, False],
    "lists": [["billing"], ["billing", "card lost"]],
}
WRITERS = {
    "a.csv": lambda table, to: table.to_csv(to, index=False),
    "indexed.csv": lambda table, to: table.to_csv(to),
    "excel.csv": lambda table, to: table.to_csv(
        to, sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "a.tsv": lambda table, to: table.to_csv(to, sep="\t", index=False),
    "a.json": lambda table, to: table.to_json(to, orient="records", indent=2),
    "a.jsonl.gz": lambda table, to: table.to_json(to, orient="records", lines=True),
    "a.parquet": lambda table, to: table.to_parquet(to),
    "a.arrow": lambda table, to: table.to_feather(to),
    "datasets.csv": lambda table, to: datasets.Dataset.from_pandas(table).to_csv(to),
}


def sentence(chance):
    return " ".join(chance.choices(WORDS, k=chance.randint(2, 6))) + "."


def chat(chance):
    return [{"role": role, "content": sentence(chance)} for role in ("user", "assistant")]


def labelled(kind):
    return lambda chance: {"text": sentence(chance), "label": chance.choice([*LABELS[kind], None])}


AS_ANSWERS = {"question_field": "text", "answer_field": "label"}
SHAPES = {
    **{f"answers as {kind}": (labelled(kind), AS_ANSWERS) for kind in LABELS},
    **{f"labels as {kind}": (labelled(kind), {"purpose": Purpose.LABELS}) for kind in LABELS},
    "chats": (lambda chance: {"messages": chat(chance)}, {}),
    "pairs of messages": (
        lambda chance: {"prompt": chat(chance)[:1], "completion": chat(chance)[1:]},
        {},
    ),
    "good and bad answers": (
        lambda chance: {
            "prompt": sentence(chance),
            "completion": sentence(chance),
            "label": chance.random() < 0.7,
        },
        {},
    ),
    "nested keys": (
        lambda chance: {"source": {"body": sentence(chance)}, "topic": chance.choice([1, 2])},
        {"question_field": "source.body", "answer_field": "topic"},
    ),
}


def read(source, options):
    corpus = Corpus.find(source, unit_field="customer", **options)
    found = [vars(record) | {"source": "", "formerly": ()} for record in corpus.records()]
    return found, corpus.tally.dropped.total()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", SHAPES)
def test_every_format_gives_the_same_records(tmp_path, shape, seed):
    chance, (draw, options) = random.Random(seed), SHAPES[shape]
    rows = [draw(chance) | {"customer": chance.randrange(1_040, 1_045)} for _ in range(30)]
    expected, table = read(rows, options), pd.DataFrame(rows)
    assert len(expected[0]) >= 10
    if seed:  # as pandas has ids once their column has had a gap
        table["customer"] = table["customer"].astype(float)
    assert read(table, options) == expected
    for name, write in WRITERS.items():
        write(table, tmp_path / name)
        assert read(tmp_path / name, options) == expected, name
