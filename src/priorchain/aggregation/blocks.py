"""Working through all workers' tensors a block at a time, so that they are never stacked whole."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor

from priorchain.aggregation.workers import Workers

T = TypeVar("T")
Index = tuple[int | slice, ...]

# Up to this many values, torch runs an operation on the calling thread, and leaves the cores to us.
_MAX_COLUMNS = 32_768
_MAX_BLOCK_BYTES = 8 << 20
_MIN_SPARE_BYTES = 1 << 20
_MAX_THREADS = 8


def merge(
    workers: Workers, reduce: Callable[[Tensor], Tensor], *, scratch: int
) -> dict[str, Tensor]:
    """`reduce` turns a block[workers, columns] into [columns], using `scratch` bytes a value."""
    stack = _Stacker()
    return _merge(workers, lambda parts: reduce(stack(parts)), scratch)


def merge_rows(workers: Workers, reduce: Callable[[list[Tensor]], Tensor]) -> dict[str, Tensor]:
    """The same for a kernel that takes separate rows. Those that already suit it are not copied."""
    stack = _Stacker()

    def as_rows(parts: list[Tensor]) -> list[Tensor]:
        return [part.view(-1) for part in parts] if all(map(_suits, parts)) else list(stack(parts))

    return _merge(workers, lambda parts: reduce(as_rows(parts)), scratch=None)


def add_up(
    workers: Workers, measure: Callable[[Tensor], Tensor], shape: tuple[int, ...], *, scratch: int
) -> Tensor:
    """The sum of `measure` over all blocks, as float64 on the CPU. The order is fixed."""
    total, stack = torch.zeros(shape, dtype=torch.float64), _Stacker()
    for part in _each_block(workers, lambda _, __, parts: measure(stack(parts)), scratch):
        total += part.cpu()
    return total


def widened(block: Tensor) -> Tensor:
    """A copy, in the widest float that the device has."""
    return block.to(torch.float32 if block.is_mps else torch.float64, copy=True)


def _merge(
    workers: Workers, reduce: Callable[[list[Tensor]], Tensor], scratch: int | None
) -> dict[str, Tensor]:
    merged = {name: torch.empty_like(rows[0]) for name, rows in workers.tensors.items()}

    def fill(name: str, index: Index, parts: list[Tensor]) -> None:
        target = merged[name][index]
        result = _castable(reduce(parts), target.dtype).view(target.shape)
        for piece in _pieces(target.shape, _MAX_COLUMNS) if target.is_cpu else [()]:
            target[piece] = result[piece]

    list(_each_block(workers, fill, scratch))
    return merged


def _each_block(
    workers: Workers, work: Callable[[str, Index, list[Tensor]], T], scratch: int | None
) -> Iterator[T]:
    size = sum(rows[0].nbytes for rows in workers.tensors.values()) * len(workers)
    is_on_cpu = all(rows[0].is_cpu for rows in workers.tensors.values())
    threads = (
        min(torch.get_num_threads(), _MAX_THREADS) if is_on_cpu and size > _MIN_SPARE_BYTES else 1
    )
    # Far below a quarter, because an allocator may hold on to several times what is in use.
    spare = max(size // 32, _MIN_SPARE_BYTES) // threads

    def columns(rows: list[Tensor]) -> int:
        if scratch is None and all(map(_suits, rows)):
            return max(min(spare // rows[0].itemsize, 4 * _MAX_COLUMNS), 1)  # only a result is made
        per_column = len(rows) * (_working_dtype(rows[0]).itemsize + (scratch or 0))
        if not is_on_cpu:  # an accelerator wants large pieces
            return max(spare // per_column, 1)
        return max(min(min(spare, _MAX_BLOCK_BYTES) // per_column, _MAX_COLUMNS), 1)

    def run(piece: tuple[str, Index]) -> T:
        name, index = piece
        return work(name, index, [row[index] for row in workers.tensors[name]])

    pieces = [
        (name, index)
        for name, rows in workers.tensors.items()
        for index in _pieces(rows[0].shape, columns(rows))
    ]
    if threads == 1:
        yield from map(run, pieces)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(run, pieces)


def _suits(tensor: Tensor) -> bool:
    return tensor.is_contiguous() and tensor.dtype == _working_dtype(tensor)


class _Stacker(threading.local):
    """Stacks into one buffer per thread. Fresh blocks would fragment the heap."""

    _buffer = torch.empty(0)

    def __call__(self, parts: list[Tensor]) -> Tensor:
        first, dtype, count = parts[0], _working_dtype(parts[0]), len(parts) * parts[0].numel()
        if (self._buffer.dtype, self._buffer.device) != (dtype, first.device) or len(
            self._buffer
        ) < count:
            self._buffer = first.new_empty(count, dtype=dtype)
        block = self._buffer[:count].view(len(parts), *first.shape)
        return torch.stack(parts, out=block).view(len(parts), -1)


def _pieces(shape: tuple[int, ...], most: int) -> Iterator[Index]:
    """Indices that cut a tensor into views of at most `most` values, whatever its strides."""
    if math.prod(shape) <= most:
        yield from [()] if math.prod(shape) else []
    elif (inner := math.prod(shape[1:])) <= most:
        yield from ((slice(at, at + most // inner),) for at in range(0, shape[0], most // inner))
    else:
        yield from ((row, *rest) for row in range(shape[0]) for rest in _pieces(shape[1:], most))


def _working_dtype(tensor: Tensor) -> torch.dtype:
    """One that holds every value exactly, and that the kernels know."""
    if not tensor.is_floating_point():
        return torch.int64
    return torch.float64 if tensor.dtype == torch.float64 else torch.float32


def _castable(values: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype.is_floating_point or not values.is_floating_point():
        return values
    # The largest int64 rounds up to a float that does not convert back.
    return values.round().clamp(max=math.nextafter(2.0**63, 0))
