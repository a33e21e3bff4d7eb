"""What shapes a model's predictions besides its weights and vocabulary, as a hash of each setting.

One hash of them all would change whenever transformers gains a setting, and could not say which
of them differs.
"""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import tokenizers
import transformers

LIBRARIES = f"transformers {transformers.__version__}, tokenizers {tokenizers.__version__}"

# These say how a model was saved or is run, and leave its predictions alone.
_INCIDENTAL = {
    *("transformers_version", "architectures", "auto_map", "dtype", "torch_dtype", "use_cache"),
    *("return_dict", "output_attentions", "output_hidden_states", "attn_implementation"),
    *("id2label", "label2id", "task_specific_params", "pad_token_id", "gradient_checkpointing"),
}


def of(config: Any, tokenizer: Any, start: list[int]) -> dict[str, str]:
    described = {
        "config": config.to_dict(),
        "tokenizer": _rules(tokenizer) | {"start": start, "eos_token": tokenizer.eos_token_id},
        "chat_template": tokenizer.chat_template or None,
    }
    return hashed(described)


def hashed(described: dict[str, Any]) -> dict[str, str]:
    return {name: _hash(value) for key in described for name, value in _flat(key, described[key])}


def differences(recorded: dict[str, str], found: dict[str, str], libraries: str) -> list[str]:
    """Under other `libraries`, a setting that only one side knows of is not a difference."""
    names = recorded.keys() | found if libraries == LIBRARIES else recorded.keys() & found
    return sorted(name for name in names if recorded.get(name) != found.get(name))


def _rules(tokenizer: Any) -> dict[str, Any]:
    if not hasattr(tokenizer, "backend_tokenizer"):  # written in Python: its class is its rules
        return {"class": type(tokenizer).__name__}
    saved = json.loads(tokenizer.backend_tokenizer.to_str())
    model = saved["model"]
    # Older versions of tokenizers write a merge as one string.
    merges = [m if isinstance(m, str) else " ".join(m) for m in model.get("merges", ())]
    return {
        "normalizer": saved["normalizer"],
        "pre_tokenizer": saved["pre_tokenizer"],
        "model": model | {"merges": _hash(merges), "vocab": _hash(model["vocab"])},
        "added_tokens": _hash(saved["added_tokens"]),
        "split_special_tokens": tokenizer.split_special_tokens,
    }


def _flat(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield name, {}
        for key, item in value.items():
            if key not in _INCIDENTAL and not str(key).startswith("_"):
                yield from _flat(f"{name}.{key}", item)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        yield name, [len(value)]
        for number, item in enumerate(value):
            yield from _flat(f"{name}.{number}", item)
    else:
        yield name, float(value) if type(value) is int else value  # 10000 is 10000.0


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]
