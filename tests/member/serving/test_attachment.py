import copy
from dataclasses import replace
from types import SimpleNamespace

import peft
import pytest
import safetensors.torch
import torch

from priorchain import attach, detach
from priorchain.member.kinds.logits.exports import logit_bias
from priorchain.member.kinds.logits.reading import Reading
from priorchain.member.models.language_model import Pass
from priorchain.member.serving.attachment import ModelMismatchWarning
from priorchain.member.serving.portable import PortableBank
from priorchain.priors import Prior
from priorchain_ledger import Reason
from tests.in_process import bank_of, rejected
from tests.live import LiveSchema, eventually
from tests.member.checkpoints import export

TOKENS = torch.tensor([[5, 9, 14, 2, 77]])


def expected(network, bank, strength=1.0):
    output = network(TOKENS, output_hidden_states=True)
    shift = bank.basis.features(output.hidden_states[-1]) @ bank.nats * strength
    return output.logits.index_add(-1, torch.tensor(bank.schema.candidates), shift)


@pytest.mark.parametrize("family", ["llama", "gemma2", "cohere"])
def test_a_bank_adds_to_the_final_logits_once_and_leaves_no_trace(tiny, family):
    network, bank = tiny(family)
    plain, wanted = network(TOKENS).logits, expected(network, bank, 0.5)
    attach(network, bank)
    attach(network, bank, strength=0.5)
    assert torch.allclose(network(TOKENS).logits, wanted, atol=1e-5)
    detach(network)
    assert torch.equal(network(TOKENS).logits, plain)


@pytest.mark.parametrize("family", ["llama", "gemma2"])
@pytest.mark.parametrize("beams", [1, 3])
def test_a_padded_batch_with_the_cache_generates_what_each_prompt_would_without(
    tiny, family, beams
):
    network, bank = tiny(family)
    batch, options = torch.tensor([[5, 9, 14, 2], [0, 0, 31, 8]]), {"max_new_tokens": 6}
    plain = network.generate(batch, attention_mask=batch > 0, num_beams=beams, **options)
    with attach(network, bank):
        together = network.generate(batch, attention_mask=batch > 0, num_beams=beams, **options)
        for prompt, row in zip(batch, together, strict=True):
            alone = network.generate(
                prompt[prompt > 0][None], use_cache=False, num_beams=beams, **options
            )
            assert alone[0, -6:].tolist() == row[-6:].tolist()
    assert not torch.equal(plain, together)


def test_sampling_and_the_models_own_loss_see_the_bank(tiny):
    network, bank = tiny()
    wanted = expected(network, bank)[0]
    with attach(network, bank):
        loss = network(TOKENS, labels=TOKENS).loss
        drawn = network.generate(TOKENS, do_sample=True, top_k=1, max_new_tokens=1)[0, -1]
    assert drawn == wanted[-1].argmax()
    assert loss == pytest.approx(torch.nn.functional.cross_entropy(wanted[:-1], TOKENS[0, 1:]))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*deprecated")
@pytest.mark.parametrize(
    "alter",
    [
        lambda n: n.to(torch.bfloat16),
        lambda n: torch.ao.quantization.quantize_dynamic(n, {torch.nn.Linear}),
        lambda n: peft.get_peft_model(n, peft.LoraConfig(target_modules=["q_proj"])),
    ],
    ids=["half", "int8", "lora"],
)
def test_another_copy_is_served_with_a_warning(tiny, alter):
    network, bank = tiny()
    wanted, other = expected(network, bank), alter(copy.deepcopy(network))
    with pytest.warns(ModelMismatchWarning, match="quantised or fine-tuned"):
        attach(other, bank)
    assert (other(TOKENS).logits - wanted).abs().max() < 0.05 * wanted.abs().max()


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [({"hidden_size": 32}, "size is 32, not 16"), ({"vocab_size": 90}, "90 tok")],
)
def test_another_kind_of_model_is_refused(tiny, sizes, cause):
    with rejected(Reason.MODEL_MISMATCH, cause):
        attach(tiny(**sizes)[0], tiny()[1])


@pytest.mark.parametrize(
    "options", [{"round": 1}, {"follow": True}, {"schema": "a"}, {"strength": float("nan")}]
)
def test_what_an_export_cannot_do_is_refused(tiny, options):
    with rejected(Reason.BAD_ARGUMENT):
        attach(*tiny(), **options)


def test_an_export_works_alone_and_by_its_documented_formula(tiny, tmp_path):
    network, bank = tiny()
    wanted, file = expected(network, bank, 0.5), tmp_path / "bank.safetensors"
    replace(bank, strength=0.5).save(file)
    assert PortableBank.load(file) == replace(bank, strength=0.5)
    with attach(network, file) as attached:
        assert attached.round == 3
        assert torch.allclose(network(TOKENS).logits, wanted, atol=1e-5)
    plain, output = safetensors.torch.load_file(file), network(TOKENS, output_hidden_states=True)
    features = output.hidden_states[-1] @ plain["down"].T + plain["offset"]
    output.logits[..., plain["candidates"]] += 0.5 * features @ plain["bank"].float() / 1e6
    assert torch.allclose(output.logits, wanted, atol=1e-5)
    with rejected(Reason.ALREADY_EXISTS):
        bank.save(file)


def test_a_damaged_export_is_named(tiny, tmp_path):
    bank, file = tiny()[1], tmp_path / "bank.safetensors"
    bank.save(file)
    whole = file.read_bytes()
    for content, cause in [
        (whole[:-9], "bank.safetensors"),
        (whole.replace(b"bank/1", b"bank/9"), "its format is"),
        (whole.replace(bank.bank.values.tobytes()[:8], bytes(8)), "bank is damaged"),
        (whole.replace(bank.basis_data[-8:], bytes(8)), "basis is damaged"),
    ]:
        file.write_bytes(content)
        with rejected(Reason.BAD_FILE, cause):
            PortableBank.load(file)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("tied", [False, True])
def test_the_adapter_gives_the_same_logits_in_peft(tiny, tmp_path, tied):
    network, bank = tiny(tie_word_embeddings=tied)
    wanted = expected(network, bank, 0.5)
    export(replace(bank, strength=0.5), tmp_path, "peft", SimpleNamespace(network=network))
    adapted = peft.PeftModel.from_pretrained(network, tmp_path)
    assert torch.allclose(adapted(TOKENS).logits, wanted, atol=1e-5)


def test_logit_biases_recover_a_bank_that_ignores_the_context(tiny):
    network, bank = tiny()
    bank.bank.values[1:], bank.bank.values[0, 10:] = 0, 0
    output = network(TOKENS, output_hidden_states=True)
    read = Pass(output.hidden_states[-1][0], output.logits[0], TOKENS[0], 0)
    text = Reading.of([read], bank.basis, bank.schema.candidates)
    wanted = dict(zip(bank.schema.candidates[:10], bank.nats[0].tolist(), strict=False))
    assert logit_bias(bank.schema, bank.nats, text, limit=300) == pytest.approx(wanted, abs=2e-3)
    assert len(logit_bias(bank.schema, bank.nats, text, limit=4)) == 4


def test_no_adapter_is_written_where_it_would_be_wrong(tiny, tmp_path):
    network, bank = tiny("cohere")
    with rejected(Reason.BAD_ARGUMENT, "rescales its logits"):
        export(bank, tmp_path, "peft", SimpleNamespace(network=network))
    assert not list(tmp_path.iterdir())


def test_a_bank_from_a_node_stays_at_its_round_unless_it_follows(tiny, client, devnet, tmp_path):
    (pinned, made), (following, _) = tiny(), tiny()
    fields = {k: v for k, v in vars(made.schema).items() if k not in ("name", "rules")}
    live = LiveSchema(client, devnet, tmp_path, basis=made.basis_data, **fields)
    sent = Prior.from_signs(made.bank.values.clip(-1, 1), [10**6] * 5)
    plain = pinned(TOKENS).logits
    with (
        attach(pinned, client, live.name),
        attach(following, client, live.name, follow=True) as follower,
    ):
        live.play(live.agent(lambda bank: sent), live.validator())
        eventually(lambda: follower.round == 1)
        assert torch.equal(pinned(TOKENS).logits, plain)
        moved = following(TOKENS).logits
    assert torch.allclose(moved, expected(pinned, replace(made, bank=bank_of(sent))), atol=1e-5)
    with attach(pinned, client, live.name, round=0):
        assert torch.equal(pinned(TOKENS).logits, plain)
