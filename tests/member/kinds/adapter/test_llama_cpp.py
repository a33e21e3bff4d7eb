"""The GGUF export in the real llama.cpp, on SmolLM2."""

import json
import re
import shutil
import subprocess
from pydoc_data.topics import topics

import gguf
import numpy as np
import peft
import pytest
import torch

from priorchain.member.batches import stream
from priorchain.member.corpus import Text
from priorchain.member.kinds.adapter.design import design_schema
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.serving.portable import PortableBank
from priorchain.priors import Bank
from tests.live import need
from tests.member.checkpoints import export

pytestmark = [pytest.mark.model, pytest.mark.slow]
CONTEXT, CHUNKS = 128, 2


def write_base(model, path):
    """llama.cpp's builds come without its converter, and a Llama needs little of it."""
    config, writer = model.network.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    merges = json.loads(model.tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(model.tokenizer.convert_ids_to_tokens(range(config.vocab_size)))
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.network.named_parameters():
        if "q_proj" in name or "k_proj" in name:  # its rotary pairs are neighbours
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@torch.no_grad()
def perplexity(network, tokens):
    """As llama-perplexity has it: on the second half of each chunk."""
    chunks = torch.tensor(tokens[: CHUNKS * CONTEXT]).view(CHUNKS, CONTEXT)
    logits, targets = network(chunks).logits[:, CONTEXT // 2 : -1], chunks[:, CONTEXT // 2 + 1 :]
    return float(torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten()).exp())


def test_llama_cpp_gives_the_perplexity_that_peft_does(tmp_path):
    need(program := shutil.which("llama-perplexity"), "llama.cpp")
    model = LanguageModel("HuggingFaceTB/SmolLM2-135M-Instruct")
    text = " ".join(re.findall("[A-Za-z]+[.,]?", topics["execmodel"]))[:3_200]
    schema, basis = design_schema(model, "gguf", list(stream.examples_of(model, [Text([text])])))
    values = np.random.default_rng(0).integers(-30_000, 30_000, schema.shape)
    bank = PortableBank(schema, basis.encode(), Bank(values), 1)
    write_base(model, tmp_path / "base.gguf")
    export(bank, tmp_path / "lora.gguf", "gguf")
    export(bank, tmp_path / "peft", "peft")
    (tmp_path / "text.txt").write_text(text)

    options = (
        f"-c {CONTEXT} -b {CONTEXT} --chunks {CHUNKS} -t 1 --no-warmup -ctk f32 -ctv f32 -fa off"
    )
    files = ["-m", "base.gguf", "--lora", "lora.gguf", "-f", "text.txt"]
    ran = subprocess.run(
        [program, *files, *options.split()], cwd=tmp_path, capture_output=True, text=True
    )
    (tmp_path / "base.gguf").unlink()
    assert ran.returncode == 0, ran.stderr[-2_000:]
    (theirs,) = re.findall(r"Final estimate: PPL = ([\d.]+)", ran.stdout + ran.stderr)

    tokens = model.tokenize(text)
    plain = perplexity(model.network, tokens)
    ours = perplexity(peft.PeftModel.from_pretrained(model.network, tmp_path / "peft"), tokens)
    print(f"base {plain}, PEFT {ours}, llama.cpp {theirs}")
    assert abs(ours / plain - 1) > 0.02
    assert float(theirs) == pytest.approx(ours, rel=1e-3)
