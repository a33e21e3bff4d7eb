import json
import shutil
from dataclasses import replace

import pytest
import safetensors.torch
import torch
from huggingface_hub import constants

from priorchain.member.models import language_model, matching, pinning, settings
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.models.options import NewModelOptions
from priorchain.member.models.placement import Placement
from priorchain_ledger import Reason
from tests.in_process import make_schema, rejected
from tests.member.checkpoints import CHATML, edit, save

UNPINNED = safetensors.torch.save({"a": torch.arange(3.0)}, {"other": "kept"})


def create(model_id):
    model = LanguageModel(str(model_id))
    schema = make_schema(
        model_id=model.id,
        model_fingerprint=model.fingerprint,
        tokenizer_fingerprint=model.tokenizer_fingerprint,
    )
    return schema, pinning.pin(UNPINNED, model)


def join(schema, basis, copy=None, strict=True):
    def load(name, revision):
        return LanguageModel(name, revision=revision)

    return pinning.load_for(schema, basis, copy and str(copy), load, strict=strict)


@pytest.fixture
def folder(tmp_path):
    save(tmp_path / "model", "granite", template=CHATML, adds_bos=True)
    return tmp_path / "model"


def test_a_pinned_basis_is_still_the_same_safetensors_file(folder, tmp_path):
    _, basis = create(folder)
    assert basis == create(folder)[1]
    (tmp_path / "basis").write_bytes(basis)
    with safetensors.safe_open(tmp_path / "basis", "pt") as file:
        assert (file.get_tensor("a").tolist(), file.metadata()["other"]) == ([0, 1, 2], "kept")
    assert pinning.recorded(UNPINNED) is None
    for bad in (b"junk", basis.replace(b'version\\":1', b'version\\":3')):
        with rejected(Reason.BAD_SCHEMA, "damaged, or needs a newer"):
            pinning.recorded(bad)


def test_members_load_the_recorded_commit_after_main_moves(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    repo, first, second = tmp_path / "models--org--tiny", "a" * 40, "b" * 40
    shutil.copytree(folder, repo / "snapshots" / first)
    save(repo / "snapshots" / second, "llama")
    (repo / "refs").mkdir()
    (repo / "refs/main").write_text(first)
    schema, basis = create("org/tiny")
    (repo / "refs/main").write_text(second)
    assert pinning.recorded(basis).commit == join(schema, basis).commit == first
    assert LanguageModel("org/tiny").commit == second


def swap_merges(folder):
    model = json.loads((folder / "tokenizer.json").read_text())["model"]
    edit(folder / "tokenizer.json", model=model | {"merges": model["merges"][::-1]})


CHANGES = {
    "config.logits_scaling": lambda f: edit(f / "config.json", logits_scaling=8.0),
    "tokenizer.normalizer": lambda f: edit(f / "tokenizer.json", normalizer={"type": "Lowercase"}),
    "tokenizer.start": lambda f: edit(f / "tokenizer.json", post_processor=None),
    "tokenizer.model.merges": swap_merges,
    "chat_template": lambda f: (f / "chat_template.jinja").write_text("{{ messages }}"),
}


@pytest.mark.slow
@pytest.mark.parametrize("setting", CHANGES)
def test_the_same_weights_set_up_otherwise_are_another_model(folder, setting, caplog, monkeypatch):
    schema, basis = create(folder)
    CHANGES[setting](folder)
    for libraries in (settings.LIBRARIES, "later ones"):
        monkeypatch.setattr(settings, "LIBRARIES", libraries)
        with rejected(Reason.MODEL_MISMATCH, f"differs in {setting}"):
            join(schema, basis)
    assert not caplog.text
    join(schema, UNPINNED)
    join(schema, basis, strict=False)
    assert caplog.text.count(f"differs in {setting}") == 1


def test_a_copy_that_was_saved_again_or_by_a_later_library_is_the_same(
    folder, tmp_path, monkeypatch
):
    schema, basis = create(folder)
    model = join(schema, basis)
    model.network.save_pretrained(tmp_path / "copy")
    model.tokenizer.save_pretrained(tmp_path / "copy")
    edit(tmp_path / "copy/config.json", use_cache=False, dtype="bfloat16")
    assert join(schema, basis, tmp_path / "copy").fingerprint == schema.model_fingerprint
    edit(tmp_path / "copy/config.json", new_setting=1)
    with rejected(Reason.MODEL_MISMATCH, "config.new_setting"):
        join(schema, basis, tmp_path / "copy")
    monkeypatch.setattr(settings, "LIBRARIES", "later ones")
    join(schema, basis, tmp_path / "copy")


@pytest.mark.parametrize("field", ["model_fingerprint", "tokenizer_fingerprint"])
def test_other_weights_or_tokens_are_refused(folder, field):
    schema, pinned = create(folder)
    for basis in (pinned, UNPINNED):
        with rejected(Reason.MODEL_MISMATCH):
            join(replace(schema, **{field: bytes(32)}), basis)


def test_a_gpu_that_rounds_the_weights_has_the_same_fingerprint(folder, monkeypatch):
    edit(folder / "config.json", dtype="bfloat16")
    schema, basis = create(folder)
    monkeypatch.setattr(Placement, "dtype_for", lambda _, config: config.dtype)  # as on a GPU
    model = join(schema, basis)
    rounded = matching.weights_fingerprint(model.network)
    assert model.fingerprint == schema.model_fingerprint != rounded
    # Release 0.1 recorded this one, if the schema was made on a GPU.
    join(replace(schema, model_fingerprint=rounded), UNPINNED)


def test_a_schema_of_the_first_release_is_still_read_without_bos(folder):
    schema, basis = create(folder)
    tokens = [9, 8, 7, 6]
    passages = [language_model.Passage(tokens, 0)]
    model = join(schema, UNPINNED)
    (old,), (new,) = model.read(passages), join(schema, basis).read(passages)
    assert torch.equal(old.logits, model.network(torch.tensor([tokens[:-1]])).logits[0])
    assert not torch.allclose(old.logits, new.logits, atol=1e-4)


def test_a_schema_made_from_a_folder_asks_for_a_copy(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    schema, basis = create("model")
    folder.rename("copy")
    with rejected(Reason.NOT_FOUND, "from the folder model.*--model"):
        join(schema, basis)
    assert join(schema, basis, "copy").id == "copy"


def test_whoever_makes_a_schema_from_a_folder_is_warned(folder, caplog):
    assert NewModelOptions(model=str(folder)).load_to_pin().commit is None
    assert "is a folder on this machine" in caplog.text
    assert "--model" in caplog.text


def test_a_basis_that_was_fitted_without_bos_is_carried_over_without_it(folder):
    schema, _ = create(folder)
    model = LanguageModel(str(folder))
    pinning.read_as_fitted(model, UNPINNED)
    carried = join(schema, pinning.pin(UNPINNED, model))
    assert (carried.passage_start, join(*create(folder)).passage_start) == ([], [0])
