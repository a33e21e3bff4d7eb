import pytest
import safetensors.torch
import torch
import transformers

from priorchain.member.kinds.logits import design
from priorchain.member.kinds.logits.reader import PassageReader
from priorchain.member.models.language_model import LanguageModel, Passage
from priorchain_ledger import Reason
from tests.in_process import rejected
from tests.member.checkpoints import edit, save


def rewrite(change):
    def damage(folder):
        path = folder / "model.safetensors"
        safetensors.torch.save_file(change(safetensors.torch.load(path.read_bytes())), path)

    return damage


def cut_short(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:-50])


def pointer(name):
    return lambda folder: (folder / name).write_text("version https://git-lfs.github.com/spec/v1\n")


def configure(**changes):
    return lambda folder: edit(folder / "config.json", **changes)


def cut_pickle(folder):
    torch.save(safetensors.torch.load_file(folder / "model.safetensors"), folder / "a")
    (folder / "model.safetensors").unlink()
    (folder / "pytorch_model.bin").write_bytes((folder / "a").read_bytes()[:-500])


FAULTS = {
    "missing.*it has _orig_mod.": rewrite(lambda w: {f"_orig_mod.{k}": v for k, v in w.items()}),
    "random: lm_head.weight": rewrite(lambda w: {k: w[k] for k in w if "lm_head" not in k}),
    "not finite": rewrite(lambda w: {k: v * torch.nan for k, v in w.items()}),
    "config's shapes": configure(intermediate_size=32),
    "leaves weights out: model.layers.1": configure(num_hidden_layers=1),
    "model.safetensors is cut short": cut_short("model.safetensors"),
    "pytorch_model.bin is cut short": cut_pickle,
    "tokenizer.json is cut short": cut_short("tokenizer.json"),
    "model.safetensors: it is a Git LFS pointer": pointer("model.safetensors"),
    "tokenizer.json: it is a Git LFS pointer": pointer("tokenizer.json"),
    "tokenizer.json is missing": lambda folder: (folder / "tokenizer.json").unlink(),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_model_that_would_not_run_as_saved_is_refused(tmp_path, cause):
    save(tmp_path)
    FAULTS[cause](tmp_path)
    with rejected(Reason.BAD_FILE, cause):
        LanguageModel(str(tmp_path))


@pytest.mark.parametrize("family", ["gpt2", "llama", "qwen2", "gemma2"])
def test_a_folder_with_no_tokenizer_is_not_given_an_empty_one(tmp_path, family):
    save(tmp_path, family)
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    with rejected(Reason.BAD_FILE, "tokenizer.json is missing"):
        LanguageModel(str(tmp_path))


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert"])
def test_a_masked_model_is_refused(tmp_path, family):
    with rejected(Reason.BAD_FILE, "not a causal language model"):
        LanguageModel(save(tmp_path, family, transformers.AutoModelForMaskedLM))


@pytest.mark.parametrize("family", ["gpt2", "gpt_neox", "mixtral", "mamba", "gemma2"])
def test_causal_models_load_even_with_a_head_to_spare(tmp_path, family, caplog):
    save(tmp_path, family)
    rewrite(lambda weights: weights | {"v_head.weight": torch.ones(1)})(tmp_path)
    LanguageModel(str(tmp_path))
    assert "not used: v_head.weight" in caplog.text


def test_a_folder_is_never_taken_for_a_name_on_the_hub(tmp_path):
    with rejected(Reason.NOT_FOUND, "there is no such folder"):
        LanguageModel("./not-here")
    with rejected(Reason.BAD_ARGUMENT, "no revisions"):
        LanguageModel(str(tmp_path), revision="main")


def test_a_passage_is_read_after_exactly_one_bos(tmp_path):
    model = LanguageModel(save(tmp_path, adds_bos=True))
    served = model.tokenizer("Why is the boiler cold?")["input_ids"]
    logits = model.network(torch.tensor([served])).logits[0]
    plain, templated = model.read([Passage(served[1:], 0), Passage(served, 0)])
    assert plain.targets.tolist() == served[2:]
    assert torch.allclose(plain.logits, logits[1:-1], atol=1e-6)
    assert torch.allclose(templated.logits, logits[:-1], atol=1e-6)


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("cohere", {"logit_scale": 30.0}),
        ("granite", {"logits_scaling": 0.03}),
        ("gemma2", {"final_logit_softcapping": 0.05}),
    ],
)
def test_the_probe_is_checked_on_the_models_own_logits(tmp_path, family, config, monkeypatch):
    model, checked = LanguageModel(save(tmp_path, family, config=config)), []
    monkeypatch.setattr(design, "_checked_probe", lambda _, text, wanted: checked.append(text) or 1)
    sample = [Passage(torch.randint(4, 100, (256,)).tolist(), number) for number in range(2)]
    made = design.design_schema(model, "a", sample, features=4, protect_general=False)
    real = PassageReader(model, *made).read(sample[1:])
    assert torch.allclose(checked[0].log_probs, real.log_probs, atol=1e-4)
