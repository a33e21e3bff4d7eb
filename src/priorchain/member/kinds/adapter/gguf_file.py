"""An adapter as a GGUF file, for llama.cpp."""

from collections.abc import Mapping
from pathlib import Path

import gguf
from torch import Tensor

from priorchain.member.kinds.adapter.basis import Basis
from priorchain_ledger import Reason, Rejected

_MOST_BLOCKS = 256
# By `model_type`. llama.cpp's converter keeps these models' weights as they are, but for q and k.
_ARCHITECTURES = {
    "gemma": gguf.MODEL_ARCH.GEMMA,
    "gemma2": gguf.MODEL_ARCH.GEMMA2,
    "gemma3": gguf.MODEL_ARCH.GEMMA3,
    "gemma3_text": gguf.MODEL_ARCH.GEMMA3,
    "gpt2": gguf.MODEL_ARCH.GPT2,
    "granite": gguf.MODEL_ARCH.GRANITE,
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "phi3": gguf.MODEL_ARCH.PHI3,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "smollm3": gguf.MODEL_ARCH.SMOLLM3,
}


def write(path: Path, basis: Basis, values: Tensor, origin: Mapping[str, str]) -> None:
    layout = basis.layout
    if layout.model_type not in _ARCHITECTURES:
        raise _refuse(f"its model is a {layout.model_type}, not {', '.join(_ARCHITECTURES)}")
    architecture = _ARCHITECTURES[layout.model_type]
    names = gguf.get_tensor_name_map(architecture, _MOST_BLOCKS)
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, layout.rank)  # a scale of 1
    for key, value in origin.items():
        writer.add_string(f"priorchain.{key}", value)
    for layer, up in basis.up(values).items():
        # A wrongly ordered q or k would load without a word. Our own layouts have neither.
        name = names.get_name(layer.replace("language_model.", ""))
        if name is None or name.endswith(("attn_q", "attn_k")):
            raise _refuse(f"it changes {layer}")
        writer.add_tensor(f"{name}.weight.lora_a", basis.down[layer].float().numpy())
        writer.add_tensor(f"{name}.weight.lora_b", up.T.contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _refuse(cause: str) -> Rejected:
    advice = "export it as merged, and convert that with llama.cpp's own script"
    return Rejected(Reason.BAD_ARGUMENT, f"this adapter has no GGUF form: {cause}; {advice}")
