import json

import pytest

from priorchain import Client, cli
from priorchain.node.devnet import Devnet
from priorchain.simulation import texts
from priorchain_ledger import Reason
from tests.in_process import rejected

pytestmark = pytest.mark.model


def test_the_seed_alone_fixes_everyones_text_and_no_file_is_shared(model, tmp_path):
    for number in range(50):
        (tmp_path / f"{number}.txt").write_text(f" {number}" * 400)
    (tmp_path / "copy.txt").write_text(" 7" * 400)
    files = texts.corpus_documents(texts.corpus_at(tmp_path), agents=10)
    few, many = (texts.deal(model, files, agents=n, tokens=300, seed=1) for n in (2, 15))
    assert (few.test, few.sample, few.holdouts) == (many.test, many.sample, many.holdouts)
    assert few.agents == many.agents[:2]
    assert few.test != texts.deal(model, files, agents=2, tokens=300, seed=2).test
    passages = [p for text in (many.test, many.sample, *many.holdouts, *many.agents) for p in text]
    assert len({passage.tokens[0] for passage in passages}) == len(passages) == len(files) == 50
    with rejected(Reason.BAD_FILE, "50 different documents, and 16 agents need 52"):
        texts.corpus_documents(texts.corpus_at(tmp_path), agents=16)


def test_with_no_flags_it_is_a_private_classifier_that_keeps_attackers_out(tmp_path, capsys):
    assert cli.run(["demo", "--json", "--home", str(tmp_path)]) == 0
    report = json.loads(capsys.readouterr().out)
    accuracy, people = report["accuracy"], report["participants"]
    assert (report["kind"], report["epsilon"], len(report["nodes"])) == ("classifier", 3, 4)
    assert max(accuracy["base"] + 0.5, accuracy["isolated"] + 0.15) < accuracy["network"]
    assert [float(one["earned"]) > 0 for one in people] == [True] * 7 + [False] * 3
    assert [one["behaviour"] for one in people if one["slashed"] != "0"] == ["inversion"]


@pytest.mark.timeout(600)
def test_the_network_knows_what_one_member_does_not(tmp_path, capsys):
    fewer = ["--agents", "4", "--byzantine", "1", "--rounds", "14"]
    assert cli.run(["demo", "--kind", "adapter", *fewer, "--json", "--home", str(tmp_path)]) == 0
    report = json.loads(capsys.readouterr().out)
    exact = report["exact_match"]
    assert exact["base"] == 0
    assert exact["isolated"] + 0.15 <= exact["network"] <= exact["pooled"]
    assert all(p["slashed"] == "0" for p in report["participants"] if p["behaviour"] == "honest")
    assert any(row["isolated"] != row["network"] == row["right"] for row in report["examples"])


@pytest.mark.timeout(600)
def test_a_short_demo_learns_despite_attackers_and_reads_each_token_once(
    tmp_path, capsys, monkeypatch
):
    from priorchain.member.models.language_model import LanguageModel

    read, forward = [], LanguageModel._forward
    monkeypatch.setattr(
        LanguageModel, "_forward", lambda m, p: read.append(tuple(p.tokens)) or forward(m, p)
    )
    options = ["--agents", "7", "--byzantine", "2", "--rounds", "6", "--tokens", "300"]
    try:
        assert (
            cli.run(
                ["demo", "--kind", "logits", *options, "--keep", "--json", "--home", str(tmp_path)]
            )
            == 0
        )
        report = json.loads(capsys.readouterr().out)
        with Client(report["served_by"]) as client:
            assert client.schema_status("demo").closed_rounds == 6
    finally:
        Devnet(tmp_path).down()

    perplexity, people = (
        report["perplexity"],
        {p["behaviour"]: p for p in report["participants"][:7]},
    )
    assert perplexity["network"] < 0.7 * perplexity["base"]
    assert perplexity["pooled"] < perplexity["isolated"] < perplexity["base"]
    assert [round["outcome"] for round in report["rounds"][:2]] == ["accepted"] * 2
    assert (people["inversion"]["earned"], people["honest"]["slashed"]) == ("0", "0")
    assert float(people["honest"]["earned"]) > 0
    assert report["served_by"] != report["nodes"][0]["endpoint"]
    assert len(report["nodes"]) == 4
    # A passage of each party's 8 documents, bar a blank one, and the general text.
    assert len(read) == len(set(read)) >= (4 + 2 + 4 + 7) * 8 + 48 - 4
