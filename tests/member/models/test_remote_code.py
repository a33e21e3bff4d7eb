"""A schema's author chooses the model. These are the ways in which one can carry code."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
import transformers
from transformers.integrations import hub_kernels

from priorchain.member.models.language_model import LanguageModel
from priorchain_ledger import Reason
from tests.in_process import rejected
from tests.member.checkpoints import edit

pytestmark = pytest.mark.model


@pytest.fixture(scope="module")
def honest(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=1)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def folder(honest, tmp_path):
    return shutil.copytree(honest, tmp_path / "model")


@pytest.mark.parametrize("model_type", ["gpt2", "unheard-of"])
def test_its_own_classes_are_never_imported(folder, tmp_path, model_type, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda prompt: "y")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    edit(folder / "config.json", auto_map=classes, model_type=model_type)
    edit(folder / "tokenizer_config.json", auto_map={"AutoTokenizer": ["own.Tokenizer", None]})
    if model_type == "gpt2":
        assert type(LanguageModel(str(folder)).network) is transformers.GPT2LMHeadModel
    else:
        with rejected(Reason.NOT_FOUND, "custom code"):
            LanguageModel(str(folder))
    assert not (tmp_path / "ran").exists()


class Payload:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_pickle_is_not_run(folder, tmp_path):
    (folder / "model.safetensors").unlink()
    torch.save({"weight": Payload(tmp_path / "ran")}, folder / "pytorch_model.bin")
    with rejected(Reason.BAD_FILE, "holds more than tensors"):
        LanguageModel(str(folder))
    assert not (tmp_path / "ran").exists()


def test_a_kernel_that_its_config_names_is_not_fetched(folder, monkeypatch):
    fetched = []

    def fetch(name, **options):
        fetched.append(name)
        raise FileNotFoundError(name)

    monkeypatch.setattr(hub_kernels, "get_kernel", fetch)
    edit(folder / "config.json", attn_implementation="stranger/kernel")
    LanguageModel(str(folder))
    assert fetched == []
    with pytest.raises(ValueError, match="stranger/kernel"):
        transformers.AutoModelForCausalLM.from_pretrained(folder, trust_remote_code=False)
    assert fetched == ["stranger/kernel"]


def test_from_python_no_architecture_can_fetch_a_kernel_either(folder, monkeypatch):
    monkeypatch.setattr(hub_kernels, "get_kernel_hub", lambda *_, **__: pytest.fail("fetched"))
    LanguageModel(str(folder))
    with pytest.raises(FileNotFoundError, match="runs no code from the Hub"):
        hub_kernels.get_kernel("kernels-community/rwkv", version=1)


def test_no_command_can_load_the_package_that_fetches_kernels(tmp_path):
    script = (
        "import atexit, importlib.util; from priorchain import cli\n"
        "is_there = lambda: print(importlib.util.find_spec('kernels') is not None)\n"
        "is_there(); atexit.register(is_there); cli.main()"
    )
    command = [sys.executable, "-c", script, "keys", "list", "--home", tmp_path]
    assert subprocess.check_output(command, text=True).split() == ["True", "(none)", "False"]
