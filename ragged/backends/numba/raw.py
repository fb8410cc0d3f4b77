"""Memory by address, for the kernels that only move data.

Addresses rather than arrays let one compiled kernel serve every dtype, read-only or not, with no
index wrap-around. Runs are moved in whole vectors, and may spill past their end into space that
the next run overwrites: a tiny row then costs one store and no mispredicted branch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

# Numba fills its tables of types on the first call of any kernel, and a thread that reads them
# meanwhile fails. So they are filled now, before there are threads.
cpu_target.target_context.refresh()

F = TypeVar("F", bound=Callable[..., Any])

VECTOR = 32  # bytes
LIBRARY_COPY_FROM = 2048  # bytes; the C library's copy is slow to start and then quickest
LINE = 64  # bytes of a cache line
AHEAD = 4096  # bytes
STREAM_FROM = 1 << 14  # bytes; a shorter run does not repay its fence
CACHE_SHARE = 1 << 22  # bytes that one thread can hope to keep cached
_PAGE = 4096
_BLOCK = 8 * _PAGE
_OBJECT_HEADER = object.__basicsize__


def kernel(function: F) -> F:
    return cast(F, numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def brief_kernel(function: F) -> F:
    """Keeps the GIL: getting it back from a busy thread takes far longer than such a kernel."""
    return cast(F, numba.njit(cache=True, error_model="numpy")(function))


def inlined(function: F) -> F:
    return cast(F, numba.njit(forceinline=True, error_model="numpy")(function))


def address(array: np.ndarray | None) -> int:
    return 0 if array is None else array.ctypes.data


def _pointer(builder: Any, at: Any, pointee: Any) -> Any:
    return builder.inttoptr(at, pointee.as_pointer())


def _emitted(signature: Any, emit: Callable[..., Any]) -> Any:
    """A Numba function of one, two or three addresses, whose LLVM code `emit` writes."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        result = emit(builder, *arguments)
        return context.get_dummy_value() if result is None else result

    typers: list[Any] = [
        lambda _, a: (signature, generate),
        lambda _, a, b: (signature, generate),
        lambda _, a, b, c: (signature, generate),
    ]
    return intrinsic(typers[len(signature.args) - 1])


def _mover(lane: int, lanes: int, reverse: bool = False) -> Any:
    vector = ir.VectorType(ir.IntType(8 * lane), lanes)

    def emit(builder: Any, to: Any, source: Any) -> None:
        value = builder.load(_pointer(builder, source, vector), align=1)
        if reverse:
            order = ir.Constant(ir.VectorType(ir.IntType(32), lanes), list(range(lanes))[::-1])
            value = builder.shuffle_vector(value, value, order)
        builder.store(value, _pointer(builder, to, vector), align=1)

    return _emitted(types.void(types.int64, types.int64), emit)


def _repeater(lane: int) -> Any:
    word, lanes = ir.IntType(8 * lane), VECTOR // lane
    vector = ir.VectorType(word, lanes)

    def emit(builder: Any, to: Any, source: Any) -> None:
        value = builder.load(_pointer(builder, source, word), align=1)
        value = builder.insert_element(ir.Constant(vector, None), value, ir.IntType(32)(0))
        order = ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)
        value = builder.shuffle_vector(value, value, order)
        builder.store(value, _pointer(builder, to, vector), align=1)

    return _emitted(types.void(types.int64, types.int64), emit)


def _emit_stream(builder: Any, to: Any, source: Any) -> None:
    line = ir.VectorType(ir.IntType(64), LINE // 8)
    value = builder.load(_pointer(builder, source, line), align=1)
    written = builder.store(value, _pointer(builder, to, line), align=LINE)
    written.set_metadata("nontemporal", builder.module.add_metadata([cgutils.int32_t(1)]))


def _emit_fence(builder: Any, _: Any) -> None:
    builder.fence("seq_cst")


def _emit_load(builder: Any, base: Any, index: Any) -> Any:
    return builder.load(builder.gep(_pointer(builder, base, cgutils.intp_t), [index]))


def _emit_store(builder: Any, base: Any, index: Any, value: Any) -> None:
    builder.store(value, builder.gep(_pointer(builder, base, cgutils.intp_t), [index]))


def _emit_memcpy(builder: Any, to: Any, source: Any, size: Any) -> None:
    to, source = (_pointer(builder, at, cgutils.int8_t) for at in (to, source))
    cgutils.raw_memcpy(builder, to, source, size, 1)


def _emit_opaque(builder: Any, value: Any) -> None:
    call = builder.asm(ir.FunctionType(ir.VoidType(), [value.type]), "", "r", [value], True)
    call.attributes.add("convergent")


def _emit_prefetch(builder: Any, at: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for_reading, keep_in_cache, of_data = map(cgutils.int32_t, (0, 3, 1))
    builder.call(
        function, [_pointer(builder, at, cgutils.int8_t), for_reading, keep_in_cache, of_data]
    )


_int64 = types.int64
prefetch = _emitted(types.void(_int64), _emit_prefetch)
# Stops LLVM unrolling a loop: the leftover iterations would add mispredicted branches to each row.
_keep_rolled = _emitted(types.void(_int64), _emit_opaque)
load = _emitted(_int64(_int64, _int64), _emit_load)  # int64s[index]
as_int64s = _emitted(
    types.CPointer(_int64)(_int64), lambda builder, at: _pointer(builder, at, cgutils.intp_t)
)
store = _emitted(types.void(_int64, _int64, _int64), _emit_store)
memcpy = _emitted(types.void(_int64, _int64, _int64), _emit_memcpy)
_stream_line = _emitted(types.void(_int64, _int64), _emit_stream)
# Other threads may not see streamed lines until after this. Its argument is not used.
fence = _emitted(types.void(_int64), _emit_fence)
_move_vector = _mover(8, VECTOR // 8)
_move1, _move2, _move4, _move8 = (_mover(size, 1) for size in (1, 2, 4, 8))
_flip1, _flip2, _flip4, _flip8 = (_mover(size, VECTOR // size, True) for size in (1, 2, 4, 8))
_repeat1, _repeat2, _repeat4, _repeat8 = (_repeater(size) for size in (1, 2, 4, 8))


@inlined
def data_of(array: int) -> int:
    """The address of the array whose ``id`` this is, as NumPy's C macro PyArray_DATA finds it.

    Asking in Python takes a microsecond.
    """
    return load(array + _OBJECT_HEADER, 0)


@inlined
def prefetch_next_block(at: int) -> None:
    """Called on each line of a block of eight pages, this fetches all of the next block.

    It takes a line of each page in turn. A CPU reads ahead within each page by itself, but only so
    far, and one thread gets more of the memory's bandwidth with eight pages in flight.
    """
    page, line = (at >> 6) & 7, (at >> 9) & 63
    prefetch((at & -_BLOCK) + _BLOCK + page * _PAGE + line * LINE)


@inlined
def prefetch_ahead(array: Any, start: int, stop: int) -> None:
    """Call this on the items at hand, in a pass that runs forwards through `array`."""
    base, item = numba.int64(array.ctypes.data), array.strides[0]
    for at in range(base + start * item, base + stop * item, LINE):
        prefetch_next_block(at)
        _keep_rolled(at)


@inlined
def is_lane(size: int) -> bool:
    return size == 4 or size == 8 or size == 2 or size == 1


@inlined
def copy_item(to: int, source: int, size: int) -> None:
    if size == 4:
        _move4(to, source)
    elif size == 8:
        _move8(to, source)
    elif size == 2:
        _move2(to, source)
    elif size == 1:
        _move1(to, source)
    else:
        memcpy(to, source, size)


@inlined
def spill_run(to: int, source: int, size: int) -> None:
    """Copy `size` bytes and up to a vector more."""
    _move_vector(to, source)
    done = VECTOR
    while done < size:
        _move_vector(to + done, source + done)
        done += VECTOR
        _keep_rolled(done)


@inlined
def spill_pattern(to: int, pattern: int, end: int) -> None:
    """Repeat the vector at `pattern` up to `end`, and up to two vectors more."""
    while True:
        prefetch_next_block(to)
        _move_vector(to, pattern)
        _move_vector(to + VECTOR, pattern)
        to += 2 * VECTOR
        _keep_rolled(to)
        if to >= end:
            return


@inlined
def stream_lines(to: int, source: int, size: int, ahead: int) -> None:
    """Copy whole lines past the cache, which saves reading the target first. Needs a `fence`."""
    for done in range(0, size, LINE):
        prefetch(source + done + ahead)
        _stream_line(to + done, source + done)


@inlined
def worth_streaming(to: int, size: int, to_end: int) -> bool:
    """If the run is long, and the writes still to come, up to `to_end`, would evict it anyway."""
    return size >= STREAM_FROM and to_end - to > CACHE_SHARE


@kernel
def long_copy(to: int, source: int, size: int, to_end: int) -> None:
    if worth_streaming(to, size, to_end):
        head = -to % LINE
        quarter = (size - head) // (4 * LINE) * LINE
        memcpy(to, source, head)
        for first in range(head, head + quarter, LINE):
            for k in range(4):  # several pages in flight, as in `prefetch_next_block`
                stream_lines(to + first + k * quarter, source + first + k * quarter, LINE, 8 * LINE)
        fence(0)
        done = head + 4 * quarter
        to, source, size = to + done, source + done, size - done
    memcpy(to, source, size)


@inlined
def copy_run(to: int, source: int, size: int, to_end: int, source_end: int) -> None:
    """Copy `size` bytes, and perhaps more, short of the two ends."""
    if size < LIBRARY_COPY_FROM and size + VECTOR <= min(to_end - to, source_end - source):
        spill_run(to, source, size)
    else:
        long_copy(to, source, size, to_end)


@inlined
def flip_run(to: int, source: int, size: int, lane: int) -> None:
    """Reverse the `size` bytes below `source`, in lanes. Touches up to a vector more."""
    done = 0
    while True:
        source -= VECTOR
        prefetch(source + AHEAD)  # the rows run forwards, which the CPU cannot see from within one
        if lane == 4:
            _flip4(to + done, source)
        elif lane == 8:
            _flip8(to + done, source)
        elif lane == 2:
            _flip2(to + done, source)
        else:
            _flip1(to + done, source)
        done += VECTOR
        _keep_rolled(done)
        if done >= size:
            return


@inlined
def spill_repeat(to: int, source: int, size: int, lane: int) -> None:
    """Fill `size` bytes and up to a vector more with the lane at `source`."""
    done = 0
    while True:
        if lane == 4:
            _repeat4(to + done, source)
        elif lane == 8:
            _repeat8(to + done, source)
        elif lane == 2:
            _repeat2(to + done, source)
        else:
            _repeat1(to + done, source)
        done += VECTOR
        _keep_rolled(done)
        if done >= size:
            return


@inlined
def repeat_run(to: int, source: int, size: int, item: int, to_end: int) -> None:
    """Fill `size` bytes, and perhaps more short of `to_end`, with the item at `source`."""
    bulk = 0
    if is_lane(item) and to + VECTOR <= to_end:
        bulk = min(size, (to_end - to) & -VECTOR)
        spill_repeat(to, source, bulk, item)
    for done in range(bulk, size, item):
        copy_item(to + done, source, item)


@kernel
def long_repeat(to: int, source: int, size: int, item: int, to_end: int) -> None:
    """`repeat_run`, which streams where `long_copy` would."""
    if not (worth_streaming(to, size, to_end) and is_lane(item)):
        repeat_run(to, source, size, item, to_end)
        return
    spill_repeat(to, source, 2 * LINE, item)
    pattern, end = to + -to % LINE, to + size  # the first whole line
    last = end - end % LINE
    for at in range(pattern + LINE, last, LINE):
        _stream_line(at, pattern)
    fence(0)
    memcpy(last, pattern, end - last)
