import json

import pytest

from priorchain.simulation.texts import corpus_documents

pytestmark = pytest.mark.model


def test_a_short_lab_on_a_real_model_writes_what_it_prints(new_terminal, tmp_path):
    (tmp_path / "corpus").mkdir()
    for number, text in enumerate(corpus_documents(None, 0)[:48]):  # few, so passages are long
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
