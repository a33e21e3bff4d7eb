"""Every architecture works in packs, in bounded memory and in each precision, or is refused."""

import json
import stat
from dataclasses import replace

import gguf
import peft
import pytest
import torch
import transformers
from bitsandbytes.functional import dequantize_4bit

from priorchain import attach
from priorchain.member.batches import packing, predictor
from priorchain.member.batches.examples import Example
from priorchain.member.kinds.adapter import recomputing, skipping
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.judging import HoldoutJudge
from priorchain.member.models.checkpoint import Checkpoint
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.models.options import ModelOptions, Precision
from priorchain.priors import Bank
from priorchain_ledger import Reason
from tests.in_process import rejected
from tests.member import checkpoints

pytestmark = pytest.mark.slow
TOKENS = torch.tensor([[5, 9, 14, 33, 7]])
MAMBA = {"mamba_d_state": 4, "use_mamba_kernels": False}
RECURRENT = {
    "mamba": {"state_size": 4},
    "jamba": MAMBA | {"attn_layer_period": 2, "attn_layer_offset": 0, "num_experts": 1},
    "falcon_h1": MAMBA | {"mamba_d_ssm": 16, "mamba_n_heads": 2, "mamba_chunk_size": 8},
    "lfm2": {"layer_types": ["full_attention", "conv"]},
}


def plain(*tokens):
    return Example(tokens, (False,) + (True,) * (len(tokens) - 1), False)


@pytest.mark.parametrize("family", RECURRENT)
def test_a_recurrent_model_is_not_packed_and_its_export_loads_in_peft(adapt, tmp_path, family):
    model, examples, bank = adapt(family, **RECURRENT[family])
    for copy in (model, LanguageModel(model.id, precision=Precision.BFLOAT16)):
        assert len(list(predictor.Predictor(copy).pack(examples[:4]))) == 4
    with attach(model.network, bank):
        wanted = model.network(TOKENS, use_cache=False).logits
    checkpoints.export(bank, tmp_path / "peft", "peft")
    adapted = peft.PeftModel.from_pretrained(model.network, tmp_path / "peft")
    assert torch.allclose(adapted(TOKENS, use_cache=False).logits, wanted, atol=1e-5)


def test_gpt_neo_is_not_packed_since_its_window_goes_by_place(adapt):
    model, examples, _ = adapt("gpt_neo", attention_types=[[["global", "local"], 1]])
    assert len(list(predictor.Predictor(model).pack(examples[:4]))) == 4


def test_a_shared_start_cannot_give_a_pack_any_number_of_logits():
    texts = [plain(*range(300), own, own, own) for own in range(300, 600)]
    assert max(len(pack.targets) for pack in packing.packs(texts, 4_096)) <= 2_048


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("llama", {}),
        ("gpt2", {}),
        ("gemma2", {"final_logit_softcapping": 0.05}),
        ("cohere", {}),
        ("granite", {"logits_scaling": 3.0}),
    ],
)
def test_bounded_memory_changes_no_gradient(adapt, family, config, monkeypatch):
    model, examples, bank = adapt(family, **config)
    rows, passes = [], []
    model.head.register_forward_hook(lambda _, inputs, output: rows.append(output.shape[1]))
    layer = model.network.get_submodule(bank.basis.layout.layers[0].name)
    layer.register_forward_pre_hook(lambda *_: passes.append(1))

    def measure():
        with AdaptedModel(model, bank.basis) as adapted:
            packs = list(adapted.pack(examples[:8]))
            rows.clear()
            passes.clear()
            found = [
                adapted.gradient(packs, bank.nats)[1],
                adapted.gradient(packs, bank.nats, towards=0 * bank.nats)[1],
                torch.stack(list(adapted.each_gradient(examples[:8], bank.nats))),
                adapted.predict(packs, bank.nats).losses,
            ]
        return found, max(rows), len(passes)

    whole, most_rows, usual_passes = measure()
    monkeypatch.setattr(predictor, "MOST_LOGITS", 5 * model.head.out_features)
    monkeypatch.setattr(recomputing, "MOST_KEPT_BYTES", 0)
    bounded, fewer_rows, more_passes = measure()
    assert (fewer_rows, more_passes) == (5, usual_passes + 3)
    assert most_rows > 20
    for one, other in zip(whole, bounded, strict=True):
        assert (one - other).norm() < 1e-3 * one.norm()


@pytest.mark.parametrize(("family", "skips"), [("llama", True), ("gpt2", True), ("bloom", False)])
def test_skipping_tokens_in_the_last_mlp_changes_no_gradient(adapt, family, skips, monkeypatch):
    """BLOOM's MLP also takes the residual, so it must read every token."""
    model, examples, bank = adapt(family)
    rows = []
    layer = model.network.get_submodule(bank.basis.layout.layers[-1].name)
    layer.register_forward_hook(lambda _, inputs, output: rows.append(output.shape[1]))

    def measure():
        with AdaptedModel(model, bank.basis) as adapted:
            packs = list(adapted.pack(examples[:8]))
            each = torch.stack(list(adapted.each_gradient(examples[:8], bank.nats)))
            rows.clear()
            return (adapted.gradient(packs, bank.nats)[1], each), sum(rows)

    quick, fewer_rows = measure()
    monkeypatch.setattr(skipping.Skipping, "_changes_nothing", lambda *_: False)
    whole, all_rows = measure()
    assert (fewer_rows < all_rows) == skips
    for one, other in zip(whole, quick, strict=True):
        assert (one - other).norm() < 1e-3 * one.norm()


@pytest.mark.parametrize("family", ["llama", "gpt2"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "nf4"])
def test_members_in_other_precisions_share_a_schema(adapt, family, dtype, monkeypatch, tmp_path):
    model, examples, bank = adapt(family, hidden_size=64, intermediate_size=128)
    loads, load = [], Checkpoint.network
    monkeypatch.setattr(Checkpoint, "network", lambda *given: loads.append(1) or load(*given))
    options = ModelOptions.of({"model": model.id, "dtype": dtype})
    as_a = f"{LanguageModel.__module__}:LanguageModel"
    other = options.load_for(bank.schema, bank.basis_data, as_a=as_a, strict=True)
    assert len(loads) == 1, "the fingerprint is read from the files, with no second copy"

    for name, layer in other.network.named_modules():
        if hasattr(layer, "quant_state"):  # so tiny a model feels 4 bits far more than a real one
            rounded = dequantize_4bit(layer.weight.data, layer.weight.quant_state)
            model.network.get_submodule(name).weight.copy_(
                rounded.T if family == "gpt2" else rounded
            )
    empty, gradients = Bank.empty(*bank.schema.shape), []
    for copy in (model, other):
        with AdaptedModel(copy, bank.basis) as adapted:
            gradients.append(HoldoutJudge(adapted, examples).descent(empty).ravel())
    assert torch.cosine_similarity(*gradients, dim=0) > 0.95
    assert other.network.get_memory_footprint() < 0.6 * model.network.get_memory_footprint()
    if dtype == "nf4":
        with rejected(Reason.BAD_ARGUMENT, "4-bit"):
            checkpoints.export(bank, tmp_path / "merged", "merged", other)


def test_rounding_does_not_swamp_the_gain_of_a_small_step(adapt):
    model, examples, bank = adapt()
    start, gains = Bank(bank.bank.values // 10), []
    for copy in (model, LanguageModel(model.id, precision=Precision.BFLOAT16)):
        with AdaptedModel(copy, bank.basis) as adapted:
            judge = HoldoutJudge(adapted, examples)
            if not gains:
                step = 2e-4 * judge.descent(start).sign()
            gains.append(judge.appraise_step(start, step))
    assert gains[1] == pytest.approx(gains[0], rel=0.1, abs=2)


def test_a_model_that_cannot_fit_is_refused_before_its_weights_are_read(tmp_path):
    folder = checkpoints.save(tmp_path)
    checkpoints.edit(tmp_path / "config.json", hidden_size=2**16, intermediate_size=2**24)
    with rejected(Reason.TOO_LARGE, "GB.*--dtype nf4"):
        LanguageModel(folder)


def test_a_model_with_no_text_form_is_refused_with_the_true_cause(tmp_path):
    transformers.Mistral3Config().save_pretrained(tmp_path)
    with rejected(Reason.BAD_FILE, "only with its image tower"):
        LanguageModel(str(tmp_path))


def test_a_merged_export_has_the_models_other_files_and_anyone_may_read_it(adapt, tmp_path):
    model, _, bank = adapt()
    (tmp_path / "llama/preprocessor_config.json").write_text('{"size": 7}')
    checkpoints.export(bank, tmp_path / "merged", "merged", model)
    assert json.loads((tmp_path / "merged/preprocessor_config.json").read_text()) == {"size": 7}
    (tmp_path / "usual").touch()
    files = [tmp_path / "usual", *(tmp_path / "merged").iterdir()]
    assert len({stat.S_IMODE(file.stat().st_mode) for file in files}) == 1


def test_gemma_3_with_an_image_tower_has_the_gguf_of_its_text_model(adapt, tmp_path):
    from priorchain.member.kinds.adapter import gguf_file

    _, _, bank = adapt("gemma3_text")
    basis, names = bank.basis, {}

    def within(name):
        return name.replace("model.", "model.language_model.", 1)

    layers = tuple(one.model_copy(update={"name": within(one.name)}) for one in basis.layout.layers)
    layout = basis.layout.model_copy(update={"model_type": "gemma3", "layers": layers})
    whole = replace(basis, layout=layout, down={within(n): a for n, a in basis.down.items()})
    for file, one in {"text.gguf": basis, "whole.gguf": whole}.items():
        gguf_file.write(tmp_path / file, one, bank.nats, {})
        names[file] = [tensor.name for tensor in gguf.GGUFReader(tmp_path / file).tensors]
    assert names["whole.gguf"] == names["text.gguf"] != []
