from dataclasses import replace

import pytest
import safetensors.torch
import torch
import transformers

from priorchain.member.batches.examples import Example
from priorchain.member.kinds.adapter.basis import Basis
from priorchain.member.kinds.adapter.design import design_schema
from priorchain.member.kinds.adapter.layers import choose_layout, enlarged
from priorchain.priors import MAX_PRIOR_BYTES
from priorchain.priors.layout import METADATA_KEY
from priorchain.priors.prior import largest_size
from priorchain_ledger import Reason
from tests.in_process import ALICE, make_schema, rejected


@pytest.mark.parametrize(
    ("family", "blocks", "hidden", "inner", "heads", "rank"),
    [
        ("llama", 32, 4_096, 11_008, 32, 10),  # Llama 2 7B
        ("mistral", 32, 4_096, 14_336, 8, 14),  # Mistral 7B
        ("qwen2", 28, 3_584, 18_944, 4, 16),  # Qwen 2.5 7B
        ("llama", 80, 8_192, 28_672, 8, 4),  # Llama 3 70B
    ],
)
def test_a_large_model_gets_a_layout_that_a_chain_accepts(
    chain, family, blocks, hidden, inner, heads, rank
):
    sizes = {"hidden_size": hidden, "intermediate_size": inner, "num_hidden_layers": blocks}
    config = transformers.AutoConfig.for_model(
        family, num_attention_heads=hidden // 128, num_key_value_heads=heads, **sizes
    )
    with torch.device("meta"):
        layout = choose_layout(transformers.AutoModelForCausalLM.from_config(config))
    assert layout.rank == rank
    assert layout.layers[-1].name == f"model.layers.{blocks - 1}.mlp.down_proj"
    assert not any(layer.name.endswith(("q_proj", "k_proj")) for layer in layout.layers)
    assert largest_size(*layout.shape) <= MAX_PRIOR_BYTES
    assert 2 * rank * sum(layer.inputs for layer in layout.layers) < 31 * 2**20
    chain.send(ALICE, register={"name": "alice"})
    chain.create(ALICE, make_schema(shape=layout.shape))


def test_features_are_uncorrelated_and_as_large_as_the_layers_output(adapt):
    model, examples, bank = adapt()
    name, seen = "model.layers.1.mlp.down_proj", []
    rows = {one.tokens[:at] for one in examples for at in range(2, len(one.tokens))}
    with model.network.get_submodule(name).register_forward_hook(
        lambda _, inputs, output: seen.append((inputs[0][0, -1], output[0, -1]))
    ):
        for row in rows:
            model.network(torch.tensor([row]))
    inputs, outputs = map(torch.stack, zip(*seen, strict=True))
    features = inputs @ bank.basis.down[name].float().T
    covariance = features.T @ features / len(features) / outputs.square().mean()
    assert torch.allclose(covariance, torch.eye(4), atol=0.1)


def test_layers_with_the_same_input_get_different_features(adapt):
    down = adapt()[2].basis.down
    gate, up = (down[f"model.layers.1.mlp.{name}_proj"].float() for name in ("gate", "up"))
    # Of 4 features each, only the strongest is shared.
    assert torch.linalg.matrix_rank(torch.cat([gate, up]), rtol=1e-3) == 7


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_features_for_noise_come_from_the_tokens_that_the_loss_depends_on(adapt, family):
    model, examples, _ = adapt(family)
    # In the last block only the token before an answer counts, and here there are two such.
    asked = [replace(one, learned=(False,) * (len(one.tokens) - 1) + (True,)) for one in examples]
    schema, basis = design_schema(model, "tiny", asked[:2] * 50, for_noise=True)
    last = basis.layout.layers[-1].name
    assert basis.down[last].any(dim=1).sum() == 2
    assert Basis.decode(schema, basis.encode()).layout.for_noise
    assert design_schema(model, "tiny", asked[:2] * 50)[1].down[last].any(dim=1).sum() > 2


def test_the_same_sample_gives_the_same_schema(adapt):
    model, examples, _ = adapt()
    first, second = (design_schema(model, "tiny", examples)[0] for _ in range(2))
    assert first == second


def test_features_beyond_the_samples_directions_are_0(adapt):
    model, examples, _ = adapt()
    short = replace(examples[0], tokens=examples[0].tokens[:7], learned=(False,) + (True,) * 6)
    for down in design_schema(model, "tiny", [short] * 100)[1].down.values():
        # Neither the first token nor the last is sketched, which leaves 5 inputs.
        assert down.any(dim=1).tolist() == [True] * 5 + [False] * 11


def test_a_basis_keeps_its_general_text(adapt):
    model, examples, _ = adapt()
    general = [replace(one, has_answer=False) for one in (examples[0], examples[-1])]
    schema, basis = design_schema(model, "tiny", examples, general=general)
    assert Basis.decode(schema, basis.encode()).general == tuple(general)


def test_features_are_smaller_on_ordinary_chats_and_no_smaller_on_the_task(adapt):
    model, examples, _ = adapt()
    name, seen = "model.layers.1.mlp.up_proj", []
    other = [Example((9, 30 + n % 3, 8, 12), (False, False, True, True), False) for n in range(8)]
    usual, quiet = (
        design_schema(model, "tiny", examples, rank=4, general=general)[1].down[name].float()
        for general in ((), other)
    )
    model.network.get_submodule(name).register_forward_pre_hook(
        lambda _, inputs: seen.append(inputs[0][0, -1:])
    )

    def ratio(texts):
        seen.clear()
        for row in {one.tokens[:at] for one in texts for at in range(2, len(one.tokens))}:
            model.network(torch.tensor([row]))
        return (torch.cat(seen) @ quiet.T).norm() / (torch.cat(seen) @ usual.T).norm()

    assert ratio(other) < 0.5 * ratio(examples)
    assert ratio(examples) == pytest.approx(1, abs=0.05)


def test_a_design_for_noise_reads_only_the_end_of_a_long_example(adapt):
    model, lengths = adapt()[0], []
    model.network.get_input_embeddings().register_forward_pre_hook(
        lambda _, inputs: lengths.append(inputs[0].numel())
    )
    long = Example(tuple(range(5, 105)) * 10, (False,) * 990 + (True,) * 10, has_answer=True)
    design_schema(model, "tiny", [long], for_noise=True)
    assert max(lengths) == 383


def test_plain_text_gets_more_blocks_only_if_the_highest_rank_still_fits():
    def first_block(blocks):
        with torch.device("meta"):
            network = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=blocks))
        layout = enlarged(choose_layout(network), network, ())
        return layout.layers[0].name.split(".")[2], layout.rank

    assert (first_block(6), first_block(12)) == (("2", 64), ("6", 49))


def test_a_sample_that_is_too_small_is_refused(adapt):
    model, examples, _ = adapt()
    with rejected(Reason.BAD_FILE, "an adapter needs 500"):
        design_schema(model, "tiny", examples[:3])


def test_a_strangers_basis_is_checked(adapt):
    bank = adapt()[2]
    tensors, layout = safetensors.torch.load(bank.basis_data), bank.basis.layout
    first = f"{layout.layers[0].name}.A"

    def altered(changes=(), **fields):
        about = {METADATA_KEY: layout.model_copy(update=fields).model_dump_json()}
        return safetensors.torch.save(tensors | dict(changes), about)

    unmarked = {"general.tokens": torch.ones(1, 3).int(), "general.learned": torch.zeros(1, 3) > 0}
    for data, cause in [
        (b"junk", "layout does not decode"),
        (altered(rank=65), "layout does not decode"),
        (altered(rank=16), "does not fit a bank"),
        (altered(layers=(*layout.layers, layout.layers[0])), "names a layer twice"),
        (bank.basis_data[:-5], "does not decode"),
        (altered({first: tensors[first] / 0}), "not finite"),
        (altered({first: tensors[first][1:].clone()}), "of its shape"),
        (altered(unmarked), "general text"),
    ]:
        with rejected(Reason.BAD_SCHEMA, cause):
            Basis.decode(bank.schema, data)
