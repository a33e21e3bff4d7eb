"""Tiny models with random weights, saved as the hub keeps them."""

import json

import pytest
import tokenizers
import torch
import transformers

from priorchain.member.progress import logged
from priorchain.member.serving.loaded import LoadedBank
from priorchain.member.serving.options import BankOptions

WORDS = "Why is the boiler cold? The pilot light is out. user assistant system tool one two three"
CHATML = (
    "{{ bos_token }}{% for m in messages if m.role in ('system', 'user', 'assistant') %}"
    "<|turn|>{{ m.role }}\n{{ m.content | trim }}<|end|>{{ '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant{{ '\n' }}{% endif %}"
)


def pairs(numbers):
    return [{"prompt": f"Why is boiler {n} cold?", "completion": " one two"} for n in numbers]


def new_tokenizer(template=None, adds_bos=False):
    """Like Llama 2's, it puts a space before a text."""
    rules = tokenizers.Tokenizer(tokenizers.models.BPE())
    rules.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first")
    rules.decoder = tokenizers.decoders.Metaspace(prepend_scheme="first")
    trainer = tokenizers.trainers.BpeTrainer(
        special_tokens=["<s>", "</s>", "<|turn|>", "<|end|>"],
        initial_alphabet=["\n", *map(chr, range(33, 127))],
        show_progress=False,
    )
    rules.train_from_iterator([WORDS], trainer)
    if adds_bos:
        start = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
        rules.post_processor = start
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=rules, bos_token="<s>", eos_token="</s>", chat_template=template
    )


def save(folder, family="llama", kind=transformers.AutoModelForCausalLM, *, config=(), **tokenizer):
    torch.manual_seed(0)
    sizes = {"vocab_size": 192, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8}
    tokens = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 1}
    settings = transformers.AutoConfig.for_model(family, **sizes | heads | tokens | dict(config))
    kind.from_config(settings).save_pretrained(folder)
    new_tokenizer(**tokenizer).save_pretrained(folder)
    return str(folder)


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def export(bank, out, format, model=None):
    """With a model that is already loaded. Without one, the export must not need it."""
    loaded = LoadedBank(bank, BankOptions(), logged)
    loaded._model = lambda: model or pytest.fail(f"{format} should need no model")
    return loaded.export(out, format=format, force=True)
