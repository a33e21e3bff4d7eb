import json

import pytest

from priorchain.simulation.texts import corpus_at, corpus_documents
from tests.member import checkpoints

pytestmark = pytest.mark.model


def test_a_short_lab_on_a_real_model_writes_what_it_prints(new_terminal, tmp_path):
    (tmp_path / "corpus").mkdir()
    for number, text in enumerate(
        corpus_documents(corpus_at(None), 0)[:48]
    ):  # few, so passages are long
        (tmp_path / f"corpus/{number}.py").write_text(text)
    terminal = new_terminal()
    lab = ["lab", "--out", tmp_path / "out", "--corpus", tmp_path / "corpus", "--tokens", 300]
    assert "choose from random-signs" in terminal.fails(*lab, "--only", "nothing")
    found = terminal(*lab, "--only", "backdoor", "--rounds", 1)
    clean, attacked = found["outcomes"]
    assert attacked["drop"] > clean["drop"] / 2 > 0.01
    assert (attacked["passed"], attacked["has_backdoor"]) == (1, False)
    assert json.loads((tmp_path / "out/results.json").read_text()) == found
    assert "| backdoor" in (tmp_path / "out/results.md").read_text()
    assert "--force" in terminal.fails(*lab)


def test_the_lab_attacks_an_adapter(new_terminal, tmp_path):
    model, out = checkpoints.save(tmp_path / "model"), tmp_path / "lab"
    only = ("--only", "backdoor", "--only", "inversion")
    found = new_terminal()(
        "lab", "--kind", "adapter", "--model", model, "--rounds", 1, "--out", out, *only
    )
    runs = {(run["scenario"], run["percent"]): run for run in found["outcomes"]}
    assert {percent for name, percent in runs if name == "backdoor"} == {10, 20, 30}
    assert (runs["backdoor", 30]["passed"], runs["inversion", 30]["passed"]) == (1, 0)
    assert not any(run["honest_slashed"] for run in runs.values())
    assert "by hostile stake" in (out / "results.md").read_text()


def test_the_audit_of_privacy_reports_the_claim_and_the_leaks(new_terminal, tmp_path):
    model, out = checkpoints.save(tmp_path / "model"), tmp_path / "lab"
    audit = ("--kind", "adapter", "--epsilon", 1, "--canaries", 20, "--model", model)
    found = new_terminal()("lab", *audit, "--out", out)["privacy"]
    assert [one["claimed_epsilon"] for one in found["audit"]] == [1, 1, 1]
    assert found["leaks"][0]["plain"] > 0.6
    assert "with 20 canaries" in (out / "results.md").read_text()
