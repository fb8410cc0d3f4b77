"""Numba intrinsics that work on raw addresses: loads, stores, copies and prefetches.

Hints to LLVM and bit counting are here too. A *line* is a cache line, and a *word* is a value of 1,
2, 4 or 8 bytes. To *stream* is to write with non-temporal stores, which bypass the cache.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..constants import LINE, VECTOR
from ..decorators import inlined

_PREFETCH_DISTANCE = 1024  # bytes


def _pointer(builder: Any, at: Any, pointee: Any) -> Any:
    return builder.inttoptr(at, pointee.as_pointer())


def _emitted(signature: Any, emit: Callable[..., Any]) -> Any:
    """Make a Numba intrinsic of one to three int64 arguments. `emit` writes its LLVM code."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        result = emit(builder, *arguments)
        return context.get_dummy_value() if result is None else result

    typers: list[Any] = [
        lambda _, a: (signature, generate),
        lambda _, a, b: (signature, generate),
        lambda _, a, b, c: (signature, generate),
    ]
    return intrinsic(typers[len(signature.args) - 1])


def _for_each_word_size(emit: Callable[[Any, Any, Any, int], None]) -> Any:
    """Make ``function(to, source, word_bytes)``, which has a branch for each word size.

    This compiles much faster than the same branches in Python. LLVM removes unreachable ones.
    """

    def switch(builder: Any, to: Any, source: Any, word_bytes: Any) -> None:
        *cases, done = [builder.append_basic_block() for _ in range(5)]
        choice = builder.switch(word_bytes, cases[0])
        for size, case in zip((1, 2, 4, 8), cases, strict=True):
            choice.add_case(size, case)
            builder.position_at_end(case)
            emit(builder, to, source, size)
            builder.branch(done)
        builder.position_at_end(done)

    return _emitted(types.void(types.int64, types.int64, types.int64), switch)


def _emit_move(builder: Any, to: Any, source: Any, word_bytes: int, order: Any = (0,)) -> None:
    """Copy word ``order[i]`` at the address `source` to word ``i`` at the address `to`."""
    word = ir.IntType(8 * word_bytes)
    value = builder.load(_pointer(builder, source, ir.VectorType(word, max(order) + 1)), align=1)
    indices = ir.Constant(ir.VectorType(cgutils.int32_t, len(order)), list(order))
    value = builder.shuffle_vector(value, value, indices)
    builder.store(value, _pointer(builder, to, value.type), align=1)


def _emit_stream(builder: Any, to: Any, source: Any) -> None:
    line = ir.VectorType(ir.IntType(64), LINE // 8)
    value = builder.load(_pointer(builder, source, line), align=1)
    written = builder.store(value, _pointer(builder, to, line), align=LINE)
    written.set_metadata("nontemporal", builder.module.add_metadata([cgutils.int32_t(1)]))


def _emit_fence(builder: Any, _: Any) -> None:
    builder.fence("seq_cst")


def _emit_load(builder: Any, base: Any, index: Any) -> Any:
    return builder.load(builder.gep(_pointer(builder, base, cgutils.intp_t), [index]))


def _emit_load_unaligned(builder: Any, at: Any, word_bytes: Any) -> Any:
    *cases, done = [builder.append_basic_block() for _ in range(5)]
    choice = builder.switch(word_bytes, cases[0])
    builder.position_at_end(done)
    result = builder.phi(cgutils.intp_t)
    for size, case in zip((1, 2, 4, 8), cases, strict=True):
        choice.add_case(size, case)
        builder.position_at_end(case)
        word = builder.load(_pointer(builder, at, ir.IntType(8 * size)), align=1)
        result.add_incoming(builder.zext(word, cgutils.intp_t), case)
        builder.branch(done)
    builder.position_at_end(done)
    return result


def _emit_compare_and_swap(builder: Any, at: Any, expected: Any, value: Any) -> Any:
    pointer = _pointer(builder, at, cgutils.intp_t)
    return builder.extract_value(builder.cmpxchg(pointer, expected, value, "monotonic"), 0)


def _emit_store(builder: Any, base: Any, index: Any, value: Any) -> None:
    builder.store(value, builder.gep(_pointer(builder, base, cgutils.intp_t), [index]))


def _emit_memcpy(builder: Any, to: Any, source: Any, size: Any) -> None:
    to, source = (_pointer(builder, at, cgutils.int8_t) for at in (to, source))
    cgutils.raw_memcpy(builder, to, source, size, 1)


def _emit_opaque(builder: Any, value: Any) -> None:
    call = builder.asm(ir.FunctionType(ir.VoidType(), [value.type]), "", "r", [value], True)
    call.attributes.add("convergent")


def _emit_noinline(builder: Any, _: Any) -> None:
    builder.function.attributes.add("noinline")


def _emit_prefetch(builder: Any, at: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for_reading, keep_in_cache, of_data = map(cgutils.int32_t, (0, 3, 1))
    builder.call(
        function, [_pointer(builder, at, cgutils.int8_t), for_reading, keep_in_cache, of_data]
    )


_int64 = types.int64
prefetch = _emitted(types.void(_int64), _emit_prefetch)
# A call to this stops LLVM from unrolling the enclosing loop. An unrolled loop has leftover
# iterations, which would add mispredicted branches to each row.
prevent_unrolling = _emitted(types.void(_int64), _emit_opaque)
# A call to this stops LLVM from inlining the enclosing function. Inlining rarely used code would
# slow both the compiler and the callers' loops.
prevent_inlining = _emitted(types.void(_int64), _emit_noinline)
load = _emitted(_int64(_int64, _int64), _emit_load)  # load(array, index), of an int64 array
store = _emitted(types.void(_int64, _int64, _int64), _emit_store)
# ``load_unaligned(address, word_bytes)`` returns a word, extended with zeros.
load_unaligned = _emitted(_int64(_int64, _int64), _emit_load_unaligned)
# ``compare_and_swap(address, expected, value)`` atomically stores `value` if the int64 there equals
# `expected`. It returns the int64 that was there.
compare_and_swap = _emitted(_int64(_int64, _int64, _int64), _emit_compare_and_swap)
count_bits = _emitted(_int64(_int64), lambda builder, x: builder.ctpop(x))
lowest_bit = _emitted(_int64(_int64), lambda b, x: b.cttz(x, cgutils.false_bit))  # 64 if x is 0
memcpy = _emitted(types.void(_int64, _int64, _int64), _emit_memcpy)
stream_line = _emitted(types.void(_int64, _int64), _emit_stream)
# Other threads may not see streamed lines until after a fence. The argument is ignored.
fence = _emitted(types.void(_int64), _emit_fence)
move_vector = _emitted(
    types.void(_int64, _int64), lambda b, to, at: _emit_move(b, to, at, 8, range(VECTOR // 8))
)
move_word = _for_each_word_size(_emit_move)
# This copies one vector, and reverses the order of its words.
flip_vector = _for_each_word_size(
    lambda b, to, at, n: _emit_move(b, to, at, n, range(VECTOR // n)[::-1])
)
# This writes one vector that is filled with copies of a word.
repeat_word = _for_each_word_size(
    lambda b, to, at, n: _emit_move(b, to, at, n, [0] * (VECTOR // n))
)


def _type_items(_: Any, at: Any, dtype: Any) -> Any:
    kind = types.uint8 if dtype.dtype == types.boolean else dtype.dtype  # Numba's bool is one bit

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _pointer(builder, arguments[0], context.get_data_type(kind))

    return types.CPointer(kind)(_int64, dtype), generate


def _type_stack(_: Any, like: Any, count: Any) -> Any:
    kind = types.unliteral(like)

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(kind), count.literal_value)

    return types.CPointer(kind)(kind, count), generate


# ``items_at(address, dtype)`` returns a pointer that can be indexed. The dtype must be a constant.
items_at = intrinsic(_type_items)
# ``on_stack(like, count)`` reserves stack space for a constant `count` of scalars of `like`'s type.
on_stack = intrinsic(prefer_literal=True)(_type_stack)


@inlined
def branchless_if(condition: Any, x: int, otherwise: int) -> int:
    """Return ``x if condition else otherwise``, without a branch that could be mispredicted."""
    return otherwise + ((x - otherwise) & -int(condition))


@inlined
def prefetch_beyond(at: int) -> None:
    """Prefetch the line that lies a fixed distance after the address `at`.

    Call this for each line of a forward pass. The CPU's own prefetching stops at the end of a page.
    """
    prefetch(at + _PREFETCH_DISTANCE)


@inlined
def prefetch_ahead(start: int, size: int) -> None:
    """Call `prefetch_beyond` for each line of the `size` bytes that a forward pass is reading."""
    at = start
    while at < start + size:
        prefetch_beyond(at)
        prevent_unrolling(at)
        at += LINE
