"""Whether two exports hold the same, but for what differs between machines and library versions."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors
import torch
from google.protobuf.message import DecodeError
from torch import Tensor

from priorchain.chain.light import Unverified
from priorchain.member.kinds.exports import BANK_FILE, GGUF_BANK_KEY, files_in, hash_of

_INCIDENTAL_KEYS = {"transformers_version", "dtype", "torch_dtype", "files", "__version__"}
_ROUNDINGS = 4  # another processor may add a product's terms in another order


def require_same(given: Path, expected: Path, format: str) -> None:
    try:
        if given.is_dir():
            _compare_folders(given, expected)
        elif format == "gguf":
            _require(_gguf_contents(given) == _gguf_contents(expected), given, "its contents")
        else:
            _compare_tensors([given], [expected])
            _require(_metadata(given) == _metadata(expected), given, "its metadata")
    except (ValueError, RecursionError, safetensors.SafetensorError) as error:
        raise Unverified(f"{given} is damaged ({error})") from error


def _compare_folders(given: Path, expected: Path) -> None:
    parts = {Path(name).parent for folder in (given, expected) for name in _served_files(folder)}
    for part in sorted(parts):
        _compare_tensors(*(sorted((one / part).glob("*.safetensors")) for one in (given, expected)))
    ours, theirs = _other_files(expected), _other_files(given)
    for name in sorted(ours.keys() | theirs.keys()):
        if name not in ours or name not in theirs:
            state = "missing" if name in ours else "no part of that export"
            raise Unverified(f"{name!r:.100} in {given} is {state}")
        if name.endswith(".onnx"):
            _compare_graphs(theirs[name], ours[name])
        else:
            _require(_contents(theirs[name]) == _contents(ours[name]), given, name)


def _served_files(folder: Path) -> dict[str, Path]:
    """A model card changes nothing that is served."""
    files = files_in(folder).items()
    return {
        name: file
        for name, file in files
        if not name.upper().startswith((".", "README", "LICENSE"))
    }


def _other_files(folder: Path) -> dict[str, Path]:
    """Weights may be cut into other shards, and are compared by themselves."""
    weights = (".safetensors", ".safetensors.index.json", ".onnx.data")
    files = _served_files(folder).items()
    return {name: file for name, file in files if name != BANK_FILE and not name.endswith(weights)}


def _compare_graphs(given: Path, expected: Path) -> None:
    import onnx

    try:
        theirs, ours = (onnx.load(file) for file in (given, expected))
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise ValueError(error) from error

    def wiring(model: onnx.ModelProto) -> list[Any]:
        graph = model.graph
        weights = [one.name for one in graph.initializer], graph.sparse_initializer
        ends = [one.name for one in (*graph.input, *graph.output)]
        return [graph.node, weights, ends, model.functions, model.opset_import]

    traced = (
        f"its graph, which torch {theirs.producer_version:.20} traced and "
        f"{ours.producer_version} checks"
    )
    _require(wiring(theirs) == wiring(ours), given, traced)
    for pair in zip(theirs.graph.initializer, ours.graph.initializer, strict=True):
        first, second = (torch.tensor(onnx.numpy_helper.to_array(one)) for one in pair)
        _require(_is_close(first, second), given, f"the tensor {pair[1].name!r:.100}")


def _contents(file: Path) -> Any:
    found = json.loads(file.read_bytes()) if file.suffix == ".json" else hash_of(file)
    if isinstance(found, dict):
        return {key: value for key, value in found.items() if key not in _INCIDENTAL_KEYS}
    return found


def _compare_tensors(given: list[Path], expected: list[Path]) -> None:
    """One at a time, since a merged model may only just fit in memory."""
    homes = {name: file for file, name in _tensor_names(expected)}
    seen = set()
    for file, name in _tensor_names(given):
        is_same = name in homes and _is_close(_tensor(file, name), _tensor(homes[name], name))
        _require(is_same, file, f"the tensor {name!r:.100}")
        seen.add(name)
    if missing := homes.keys() - seen:
        raise Unverified(f"the tensor {min(missing)!r} is missing")


def _tensor_names(files: list[Path]) -> Iterator[tuple[Path, str]]:
    for file in files:
        with safetensors.safe_open(file, "pt") as opened:
            yield from ((file, name) for name in opened.keys())  # noqa: SIM118


def _tensor(file: Path, name: str) -> Tensor:
    with safetensors.safe_open(file, "pt") as opened:
        return torch.as_tensor(opened.get_tensor(name))


def _metadata(file: Path) -> Any:
    with safetensors.safe_open(file, "pt") as opened:
        return opened.metadata()


def _is_close(given: Tensor, expected: Tensor) -> bool:
    if given.shape != expected.shape:
        return False
    if given.dtype not in (torch.float32, torch.float16, torch.bfloat16) or not given.numel():
        return given.dtype == expected.dtype and given.equal(expected)
    # A GPU merges in half precision.
    noise = _ROUNDINGS * torch.finfo(torch.float32).eps * float(expected.abs().max())
    rounding = _ROUNDINGS * torch.finfo(given.dtype).eps
    return torch.allclose(given.float(), expected.float(), rtol=rounding, atol=noise)


def _gguf_contents(file: Path) -> tuple[dict[str, Any], list[Any]]:
    import gguf

    reader = gguf.GGUFReader(file)
    fields = {name: one.contents() for name, one in reader.fields.items() if name != GGUF_BANK_KEY}
    tensors = [(t.name, t.tensor_type, t.shape.tolist(), t.data.tobytes()) for t in reader.tensors]
    return fields, tensors


def _require(is_same: bool, place: Path, what: str) -> None:
    if not is_same:
        raise Unverified(f"{place} differs from the round that the chain agreed, in {what}")
