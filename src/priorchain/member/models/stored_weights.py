"""A model's weights as its files hold them, one at a time, for a copy that was loaded rounded."""

from collections.abc import Iterator
from itertools import count, zip_longest
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor

from priorchain.member.models.matching import AT_ONCE, in_parts

_STORED_AS = {torch.bfloat16: "BF16", torch.float16: "F16"}

Places = list[tuple[Path, str]]  # a file, and a tensor's name in it


def is_rounded(folder: Path, network: Any) -> bool:
    """Whether loading may have lost precision, as when a config says bfloat16 of float32."""
    held = {_STORED_AS[p.dtype] for p in network.parameters() if p.dtype in _STORED_AS}
    stored = set()
    for path in folder.glob("*.safetensors") if held else ():
        with safetensors.safe_open(path, "pt") as file:
            stored |= {file.get_slice(name).get_dtype() for name in file.keys()}  # noqa: SIM118
    return held != stored & {"F64", "F32", "F16", "BF16"}


def places_of(folder: Path, network: Any) -> Places | None:
    """Of each parameter. None if loading has renamed, fused or reordered any."""
    prefix, places = f"{network.base_model_prefix}.", dict[str, tuple[Path, str]]()
    for path in sorted(folder.glob("model*.safetensors")):
        with safetensors.safe_open(path, "pt") as file:
            places |= {name.removeprefix(prefix): (path, name) for name in file.keys()}  # noqa: SIM118
    found = []
    for name, held in network.named_parameters():
        place = places.get(name.removeprefix(prefix))
        is_readable = held.is_floating_point() and not held.is_meta
        if place is None or (is_readable and not _holds(place, held)):
            return None
        found.append(place)
    return found


def each(places: Places) -> Iterator[Iterator[Tensor]]:
    return (_parts(*place) for place in places)


def _holds(place: tuple[Path, str], held: Tensor) -> bool:
    pairs = zip_longest(_parts(*place), in_parts(held), fillvalue=held.new_empty(0))
    return all(stored.to(held).equal(part) for stored, part in pairs)


def _parts(path: Path, name: str) -> Iterator[Tensor]:
    """It maps the file anew for each, or every page that was ever read would stay resident."""
    for start in count(step=AT_ONCE):
        with safetensors.safe_open(path, "pt") as file:
            numbers = file.get_tensor(name).reshape(-1)
        yield numbers[start : start + AT_ONCE]
        if start + AT_ONCE >= len(numbers):
            return
