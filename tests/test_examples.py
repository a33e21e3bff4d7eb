"""The scripts in examples/, as they are written."""

import runpy
from pathlib import Path

import peft
import pytest
import transformers

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.model
@pytest.mark.timeout(900)
def test_three_members_get_an_adapter_that_knows_every_desk(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "three_members.py"), run_name="__main__")
    routes = capsys.readouterr().out.splitlines()
    assert routes == ["parcel -> Amber", "invoice -> Birch", "router -> Coral"]

    base = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    prompt = tokenizer("Who can fix my router? Desk:", return_tensors="pt")
    logits = peft.PeftModel.from_pretrained(base, "tickets-adapter")(**prompt).logits
    assert tokenizer.decode(logits[0, -1].argmax()) == " Coral"
