"""Vector instructions for Numba kernels, and the decorator that compiles those.

LLVM will not vectorise a loop that updates two rows of one array, since they might be the same row.
These work on 64 bytes at a time, which LLVM maps onto whatever registers the CPU has. They take
plain addresses, so a kernel can read many buffers where they lie. They check no bounds.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

F = TypeVar("F", bound=Callable[..., Any])

BYTES = 64
_SOURCE_HASH = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]


def kernel(**options: Any) -> Callable[[F], F]:
    """Numba's `njit`, without the GIL, and cached on disk if any folder can be written."""

    def decorate(function: F) -> F:
        # Numba notices a change to the kernel's own file only. It names the cache after this.
        function.__qualname__ += f"_{_SOURCE_HASH}"
        try:
            return cast(F, njit(cache=True, nogil=True, **options)(function))
        except RuntimeError:  # it has nowhere to write, so each process compiles for itself
            return cast(F, njit(nogil=True, **options)(function))

    return decorate


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        layout = ir.VectorType(lane, 8 * BYTES // vector.dtype.bitwidth)
        super().__init__(manager, vector, layout)  # type: ignore[no-untyped-call]


def _call(builder: Any, name: str, result: Any, values: list[Any], **flags: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values, **flags)


def _read(result: Any) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], context.get_value_type(result).as_pointer())
        return builder.load(pointer, align=1)

    return emit


def _load(typing: Any, address: Any, like: Any) -> Any:
    return _Vector(like.dtype)(types.intp, like), _read(_Vector(like.dtype))


def _load_one(typing: Any, address: Any, like: Any) -> Any:
    return like.dtype(types.intp, like), _read(like.dtype)


def _count_bits(typing: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])


def _prefetch(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        to_read_soon = [ir.IntType(32)(flag) for flag in (0, 2, 1)]
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, *to_read_soon])

    return types.void(types.intp), emit


def _store(typing: Any, address: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], builder.inttoptr(values[0], values[1].type.as_pointer()), align=1)

    return types.void(types.intp, vector), emit


def _lanewise(operation: Callable[[Any, Any, Any], Any]) -> Any:
    def lanewise(typing: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, signature, values: operation(builder, *values)

    return intrinsic(lanewise)


def _extreme(name: str) -> Any:
    """Not a compare and select: LLVM would make that a masked store, which is slow on some CPUs."""

    def call(builder: Any, a: Any, b: Any) -> Any:
        suffix = f"v{a.type.count}{a.type.element.intrinsic_name}"
        return _call(builder, f"llvm.{name}.{suffix}", a.type, [a, b], fastmath=("nnan", "nsz"))

    return _lanewise(call)


load: Any = intrinsic(_load)  # (address, any array of the lanes' type)
load_one: Any = intrinsic(_load_one)  # the same, for a single value
prefetch: Any = intrinsic(_prefetch)  # (address), which need not be valid
store: Any = intrinsic(_store)  # (address, a vector or a single value)
count_bits: Any = intrinsic(_count_bits)  # (one integer)
both, either, differ = map(_lanewise, [ir.IRBuilder.and_, ir.IRBuilder.or_, ir.IRBuilder.xor])
lower, higher = map(_extreme, ["minnum", "maxnum"])  # of floats, none of them NaN
