"""A Numba type for SIMD vectors, with intrinsics that make, read and write them.

The loops that Numba vectorises end in a scalar loop over the leftover items, which costs each row
two or three mispredicted branches. With explicit vectors, a row's last items are one more vector,
partly filled.

A *lane* is one element of a vector, and a *mask* is a vector of bools. The ``emit_`` functions
write LLVM instructions. Kernels call the intrinsics, omitting the first parameter, which is Numba's
typing context. `items` is always a typed pointer, and `at` an index into it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from ..constants import LANES, VECTOR

INT32 = ir.IntType(32)

primitive: Callable[[Callable[..., Any]], Any] = intrinsic
with_constants: Callable[[Callable[..., Any]], Any] = intrinsic(prefer_literal=True)


class Vector(types.Type):  # type: ignore[misc]
    """The Numba type of a vector of `lanes` elements. A vector may span several registers."""

    def __init__(self, dtype: Any, lanes: int = 0) -> None:
        self.dtype = dtype
        self.lanes = lanes or max(LANES, 8 * VECTOR // dtype.bitwidth)
        super().__init__(f"Vector({dtype}, {self.lanes})")


@register_model(Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.lanes))


def emit_shuffle(builder: Any, vector: Any, order: Iterable[int], second: Any = None) -> Any:
    places = list(order)
    indices = ir.Constant(ir.VectorType(INT32, len(places)), places)
    return builder.shuffle_vector(vector, vector if second is None else second, indices)


def emit_widened(builder: Any, value: Any, lanes: int) -> Any:
    """Repeat a scalar or a narrower vector until it has `lanes` lanes."""
    if not isinstance(value.type, ir.VectorType):
        value = builder.insert_element(ir.VectorType(value.type, 1)(None), value, INT32(0))
    count = value.type.count
    return (
        value
        if count == lanes
        else emit_shuffle(builder, value, [*range(count)] * (lanes // count))
    )


def emit_converted(builder: Any, vector: Any, source: Any, element: Any) -> Any:
    """Convert the lanes of `vector` from the Numba type `source` to the LLVM type `element`."""
    given, target = vector.type.element, ir.VectorType(element, vector.type.count)
    signed = getattr(source, "signed", False)
    if given == element:
        return vector
    if isinstance(source, types.Float):
        return (builder.fpext if source.bitwidth == 32 else builder.fptrunc)(vector, target)
    if not isinstance(element, ir.IntType):
        return (builder.sitofp if signed else builder.uitofp)(vector, target)
    widen = builder.sext if signed else builder.zext
    return (widen if element.width > given.width else builder.trunc)(vector, target)


def emit_first_lanes(builder: Any, count: Any, kind: Vector) -> Any:
    """Return a mask that is true in the first `count` lanes of a vector of type `kind`.

    The comparison uses integers as wide as the lanes (up to 32 bits), to avoid widening the mask.
    """
    word, most = ir.IntType(min(kind.dtype.bitwidth, 32)), count.type(kind.lanes)
    count = builder.trunc(builder.select(builder.icmp_signed("<", count, most), count, most), word)
    ramp = ir.Constant(ir.VectorType(word, kind.lanes), list(range(kind.lanes)))
    return builder.icmp_signed("<", ramp, emit_widened(builder, count, kind.lanes))


def emit_pointer(builder: Any, items: Any, at: Any, lanes: int) -> Any:
    vector = ir.VectorType(items.type.pointee, lanes)
    return builder.bitcast(builder.gep(items, [at]), vector.as_pointer())


def emit_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [x.type for x in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def emit_masked(builder: Any, items: Any, at: Any, mask: Any, stored: Any = None) -> Any:
    """Load a vector, or store `stored` if given. Lanes whose mask is false touch no memory."""
    vector = ir.VectorType(items.type.pointee, mask.type.count)
    where = emit_pointer(builder, items, at, vector.count), INT32(1), mask
    name = f"v{vector.count}{vector.element.intrinsic_name}.p0"
    if stored is None:
        return emit_call(builder, f"llvm.masked.load.{name}", vector, *where, vector(None))
    return emit_call(builder, f"llvm.masked.store.{name}", ir.VoidType(), stored, *where)


def vector_of(like: Any) -> Vector:
    return like if isinstance(like, Vector) else Vector(like)


@primitive
def address(_: Any, items: Any, at: Any) -> Any:
    """Return the address of ``items[at]``."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.ptrtoint(builder.gep(arguments[0], arguments[1:]), cgutils.intp_t)

    return types.int64(items, types.int64), generate


@primitive
def lanes(_: Any, like: Any) -> Any:
    """Return the number of lanes in the vector `like`, or the default for a scalar's type."""
    return types.int64(like), lambda *_: cgutils.intp_t(vector_of(like).lanes)


@with_constants
def repeated(_: Any, scalar: Any, count: Any) -> Any:
    """Return a vector that holds `scalar` in each of `count` lanes. `count` must be a constant."""
    kind = Vector(types.unliteral(scalar), count.literal_value)
    return kind(kind.dtype, count), lambda _, builder, __, x: emit_widened(
        builder, x[0], kind.lanes
    )


@primitive
def ramp(_: Any, like: Any) -> Any:
    """Return the int32 vector 0, 1, 2, ..., with as many lanes as `like`."""
    kind = Vector(types.int32, vector_of(like).lanes)
    return kind(like), lambda *_: ir.VectorType(INT32, kind.lanes)(list(range(kind.lanes)))


@primitive
def converted(_: Any, vector: Any, like: Any) -> Any:
    """Convert `vector` to the type of the scalar `like`. Floats convert only to floats."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return emit_converted(builder, arguments[0], vector.dtype, context.get_value_type(like))

    return Vector(like, vector.lanes)(vector, like), generate


@primitive
def read(_: Any, items: Any, at: Any, count: Any, filler: Any) -> Any:
    """Load up to `count` items, starting at ``items[at]``, and put `filler` in the other lanes.

    The items are converted to the type of `filler`, which is a scalar or a vector.
    """
    kind = vector_of(filler)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        source, at, count, rest = arguments
        mask, element = emit_first_lanes(builder, count, kind), context.get_value_type(kind.dtype)
        loaded = emit_masked(builder, source, at, mask)
        loaded = emit_converted(builder, loaded, items.dtype, element)
        return builder.select(mask, loaded, emit_widened(builder, rest, kind.lanes))

    return kind(items, types.int64, types.int64, filler), generate


@primitive
def write(_: Any, items: Any, at: Any, count: Any, vector: Any) -> Any:
    """Store up to `count` lanes of `vector`, starting at ``items[at]``, in the items' type."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        to, at, count, values = arguments
        values = emit_converted(builder, values, vector.dtype, to.type.pointee)
        mask = emit_first_lanes(builder, count, Vector(items.dtype, vector.lanes))
        emit_masked(builder, to, at, mask, values)

    return types.void(items, types.int64, types.int64, vector), generate


def _emit_selected_first(builder: Any, words: Any, bits: Any, span: int) -> Any:
    """Move the selected ones of eight int32 lanes to the front, keeping their order.

    Each bit of `bits` selects `span` adjacent lanes. LLVM compiles this pattern to one permutation.
    """
    name, orders = f"ragged_kept_first_{span}", []
    for choice in range(1 << LANES // span):
        orders += sorted(range(LANES), key=lambda lane: not choice >> lane // span & 1)
    table = builder.module.globals.get(name) or cgutils.global_constant(
        builder, name, cgutils.make_bytearray(bytes(orders))
    )
    first = builder.bitcast(table, cgutils.voidptr_t)
    order = builder.load(emit_pointer(builder, first, builder.mul(bits, bits.type(8)), 8), align=1)
    order, result = builder.zext(order, words.type), words
    for lane in map(INT32, range(LANES)):
        word = builder.extract_element(words, builder.extract_element(order, lane))
        result = builder.insert_element(result, word, lane)
    return result


@primitive
def append(_: Any, items: Any, at: Any, vector: Any, bits: Any) -> Any:
    """Store the lanes whose `bits` are set, starting at ``items[at]``, and return the next index.

    `vector` has eight lanes. Up to eight items are overwritten, however few bits are set.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        to, at, values, chosen = arguments
        size, words = vector.dtype.bitwidth, ir.VectorType(INT32, LANES)
        count = LANES // 2 if size == 64 else LANES
        for first in range(0, LANES, count):
            part = emit_shuffle(builder, values, range(first, first + count))
            own = builder.and_(builder.lshr(chosen, at.type(first)), at.type((1 << count) - 1))
            kept = (builder.zext if size < 32 else builder.bitcast)(part, words)
            kept = _emit_selected_first(builder, kept, own, LANES // count)
            kept = (builder.trunc if size < 32 else builder.bitcast)(kept, part.type)
            builder.store(kept, emit_pointer(builder, to, at, count), align=1)
            at = builder.add(at, builder.ctpop(own))
        return at

    return types.int64(items, types.int64, Vector(items.dtype, LANES), types.int64), generate
