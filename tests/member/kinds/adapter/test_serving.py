import copy
import json
from dataclasses import replace

import gguf
import peft
import pytest
import safetensors.torch
import torch
import transformers

from priorchain import attach, detach
from priorchain.member.kinds import exports
from priorchain.member.serving.attachment import Attachment, ModelMismatchWarning
from priorchain.member.serving.portable import PortableBank
from priorchain.model.own_prior import prior_from
from priorchain.priors import Bank
from priorchain_ledger import Reason
from tests.in_process import rejected
from tests.member.checkpoints import export

pytestmark = pytest.mark.slow

TOKENS = torch.tensor([[5, 9, 14, 2, 77]])


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma2"])
def test_every_export_gives_the_logits_of_the_attached_bank(adapt, tmp_path, family):
    model, _, bank = adapt(family)
    bank, network = replace(bank, strength=0.5), model.network
    plain = network(TOKENS).logits
    bank.save(tmp_path / "bank.safetensors")
    with attach(network, tmp_path / "bank.safetensors", tokenizer=model.tokenizer):
        wanted = network(TOKENS).logits
    assert not torch.allclose(wanted, plain, atol=1e-3)
    assert torch.equal(network(TOKENS).logits, plain)

    export(bank, tmp_path / "peft", "peft")
    adapted = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "peft")
    assert torch.allclose(adapted(TOKENS).logits, wanted, atol=1e-5)
    assert torch.allclose(adapted.merge_and_unload()(TOKENS).logits, wanted, atol=1e-5)
    with rejected(Reason.ALREADY_EXISTS, "another format"):
        export(bank, tmp_path / "peft", "merged", model)
    export(bank, tmp_path / "merged", "merged", model)
    merged = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    assert torch.allclose(merged(TOKENS).logits, wanted, atol=1e-5)
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "merged").eos_token == "</s>"

    export(bank, tmp_path / "lora.gguf", "gguf")
    fields = gguf.GGUFReader(tmp_path / "lora.gguf").fields
    origin = {"base_model": model.id, "schema": "tiny", "round": "3", "bank_id": bank.bank.id.hex()}
    with safetensors.safe_open(tmp_path / "bank.safetensors", "pt") as file:
        records = [file.metadata(), {key: fields[f"priorchain.{key}"].contents() for key in origin}]
    records += [
        json.loads((tmp_path / f / "priorchain.json").read_text()) for f in ("peft", "merged")
    ]
    assert all(origin.items() <= record.items() for record in records)


def test_the_peft_export_meets_the_rules_of_vllm(adapt, tmp_path):
    export(adapt()[2], tmp_path, "peft")
    config = peft.LoraConfig.from_pretrained(tmp_path)
    tensors = safetensors.torch.load_file(tmp_path / exports.PEFT_WEIGHTS)
    assert config.r == config.lora_alpha <= 16
    assert (config.bias, config.lora_bias, config.use_dora) == ("none", False, False)
    assert not any([config.modules_to_save, config.rank_pattern, config.alpha_pattern])
    assert all(".layers." in name for name in config.target_modules)
    assert set(tensors) == {
        f"base_model.model.{name}.lora_{half}.weight"
        for name in config.target_modules
        for half in "AB"
    }


def test_no_gguf_is_written_for_an_architecture_that_it_could_get_wrong(adapt, tmp_path):
    with rejected(Reason.BAD_ARGUMENT, "its model is a bloom.*merged"):
        export(adapt("bloom")[2], tmp_path / "out" / "lora.gguf", "gguf")
    assert not list((tmp_path / "out").iterdir())


def test_a_peft_export_that_was_trained_further_is_a_prior(adapt, tmp_path):
    bank, file = adapt()[2], tmp_path / exports.PEFT_WEIGHTS
    export(bank, tmp_path, "peft")
    tensors, name = (
        safetensors.torch.load(file.read_bytes()),
        "base_model.model.model.layers.1.self_attn.v_proj",
    )
    tensors[f"{name}.lora_B.weight"][3, 1] += 0.25
    safetensors.torch.save_file(tensors, file)
    step = bank.kind.step_to(tmp_path, bank.nats)
    assert bank.basis.up(step)["model.layers.1.self_attn.v_proj"][1, 3] == pytest.approx(0.25)
    assert prior_from(step, bank.schema, dead_zone=1e-4).nonzeros == 1
    tensors[f"{name}.lora_A.weight"] += 1
    safetensors.torch.save_file(tensors, file)
    with rejected(Reason.BAD_FILE, "freeze every lora_A"):
        bank.kind.step_to(tmp_path, bank.nats)
    with rejected(Reason.BAD_ARGUMENT, "or a PEFT folder"):
        prior_from(torch.ones(1_024), bank.schema)


def test_a_sequence_keeps_the_adapter_that_its_cache_was_made_with(adapt):
    model, _, old = adapt()
    network, new = model.network, replace(old, bank=Bank(-old.bank.values))
    with attach(network, old):
        wanted_old = network(TOKENS).logits[0, -1]
    with attach(network, new):
        wanted_new = network(TOKENS).logits[0, -1]
    with Attachment(network, old, will_change=True) as following:
        network(TOKENS[:, :-1], None, None, cache := transformers.DynamicCache())
        following._use(new)
        assert torch.equal(network(TOKENS).logits[0, -1], wanted_new)
        last = network(TOKENS[:, -1:], None, None, cache).logits[0, -1]
    assert torch.allclose(last, wanted_old, atol=1e-5)


def test_another_copy_is_served_with_a_warning_and_another_shape_is_refused(adapt):
    model, _, bank = adapt()
    half = copy.deepcopy(model.network).to(torch.bfloat16)
    wrapped = peft.get_peft_model(
        copy.deepcopy(model.network), peft.LoraConfig(target_modules=["v_proj"])
    )
    attach(model.network, bank)
    for other in (half, wrapped):
        with pytest.warns(ModelMismatchWarning):
            attach(other, bank)
        assert torch.allclose(other(TOKENS).logits.float(), model.network(TOKENS).logits, atol=0.02)
    detach(model.network)
    with rejected(
        Reason.MODEL_MISMATCH, "no linear layer model.layers.1.mlp.gate_proj from 16 to 16"
    ):
        attach(adapt(intermediate_size=24)[0].network, bank)


@pytest.fixture(params=["adapter", "logits"])
def either(request, adapt, tiny):
    """Gemma 2 caps its logits, which takes other hooks."""
    if request.param == "logits":
        return tiny("gemma2")
    model, _, bank = adapt("gemma2")
    return model.network, bank


def test_a_bank_reaches_a_model_that_was_compiled_before(either):
    network, bank = either
    with attach(network, bank):
        wanted = network(TOKENS).logits
    compiled = torch.compile(network, backend="eager")
    plain = compiled(TOKENS).logits
    with attach(compiled, bank):
        assert torch.allclose(compiled(TOKENS).logits, wanted, atol=1e-5)
    assert torch.equal(compiled(TOKENS).logits, plain)


def test_a_bank_reaches_tuples_and_offloaded_models_and_refuses_to_be_copied(either):
    from accelerate import cpu_offload

    network, bank = either
    with attach(network, bank):
        wanted = network(TOKENS).logits
        assert torch.equal(network(TOKENS, return_dict=False)[0], wanted)
        assert torch.equal(network(TOKENS, labels=TOKENS, return_dict=False)[1], wanted)
        with rejected(Reason.BAD_ARGUMENT, "detach the bank"):
            copy.deepcopy(network)
    cpu_offload(network, torch.device("cpu"))
    with pytest.warns(ModelMismatchWarning), attach(network, bank):
        assert torch.allclose(network(TOKENS).logits, wanted, atol=1e-5)


def test_a_file_keeps_the_bank(adapt, tmp_path):
    (bank := adapt()[2]).save(tmp_path / "bank.safetensors")
    assert PortableBank.load(tmp_path / "bank.safetensors") == bank
