"""Writing runs of bytes.

A thread writes its share of the output, from address `begin` to `end`, in order. A run may spill
past its own end into space that the next one overwrites: a tiny row then costs one store and no
mispredicted branch. Runs that are long, or near an edge, are clipped and written exactly.
"""

from __future__ import annotations

from .constants import LINE, STREAM_FROM, VECTOR
from .decorators import called, inlined
from .simd.memory import (
    fence,
    flip_vector,
    keep_apart,
    keep_rolled,
    load,
    memcpy,
    move_lane,
    move_vector,
    prefetch,
    prefetch_beyond,
    stream_line,
)

AHEAD = 4096  # bytes
_LIBRARY_COPY_FROM = 2048  # bytes; the C library's copy is slow to start and then quickest
CACHE_SHARE = 1 << 22  # bytes that one thread can hope to keep cached


@called
def copy_exactly(to: int, source: int, size: int, begin: int, end: int) -> None:
    keep_apart(0)
    low, high = max(to, begin), min(to + size, end)
    shift = source - to
    if high - low >= STREAM_FROM and end - low > CACHE_SHARE:  # later writes would evict it anyway
        at = low + (-low & LINE - 1)
        quarter = (high - at) >> 2 & -LINE
        memcpy(low, low + shift, at - low)
        low, stop = at + 4 * quarter, at + quarter
        while at < stop:
            for k in range(4):  # with several pages in flight, a thread gets more bandwidth
                line = at + k * quarter
                prefetch(line + shift + 8 * LINE)
                stream_line(line, line + shift)
            at += LINE
        fence(0)
    memcpy(low, low + shift, max(high - low, 0))


@inlined
def copy_run(to: int, source: int, size: int, begin: int, end: int, source_end: int) -> None:
    room = min(end - to, source_end - source)
    if (to >= begin) & (size < _LIBRARY_COPY_FROM) & (size + VECTOR <= room):
        move_vector(to, source)
        done = VECTOR
        while done < size:
            move_vector(to + done, source + done)
            done += VECTOR
            keep_rolled(done)
    else:
        copy_exactly(to, source, size, begin, end)


@called
def fill_exactly(to: int, size: int, pattern: int, period: int, begin: int, end: int) -> None:
    keep_apart(0)
    at, high = max(to, begin), min(to + size, end)
    if not period:
        if high - at >= STREAM_FROM and end - at > CACHE_SHARE:
            head = -at & LINE - 1
            memcpy(at, pattern, head)
            at, pattern = at + head, pattern + head
            while at + LINE <= high:
                stream_line(at, pattern)
                at += LINE
            fence(0)
        while at + VECTOR <= high:
            move_vector(at, pattern)
            at += VECTOR
            keep_rolled(at)
        period = VECTOR
    while at < high:
        memcpy(at, pattern, min(period, high - at))
        at += period


@inlined
def fill_run(to: int, size: int, pattern: int, period: int, begin: int, end: int) -> None:
    stop = to + size
    if (period == 0) & (to >= begin) & (size < STREAM_FROM) & (stop + 2 * VECTOR <= end):
        while True:
            prefetch_beyond(to)
            move_vector(to, pattern)
            move_vector(to + VECTOR, pattern)
            to += 2 * VECTOR
            keep_rolled(to)
            if to >= stop:
                return
    fill_exactly(to, size, pattern, period, begin, end)


@inlined
def flip_run(to: int, source_end: int, size: int, lane: int) -> None:
    """Reverse the `size` bytes below `source_end`, in lanes. Touches up to a vector more."""
    done = 0
    while True:
        source_end -= VECTOR
        prefetch(source_end + AHEAD)  # the rows run forwards, which the CPU cannot see from in one
        flip_vector(to + done, source_end, lane)
        done += VECTOR
        keep_rolled(done)
        if done >= size:
            return


@called
def stride_lanes(
    to: int, source: int, size: int, stride: int, lane: int, begin: int, end: int
) -> None:
    """Write a run whose item ``k`` is item ``k * stride`` from `source`."""
    keep_apart(0)
    at, high = max(to, begin), min(to + size, end)
    if stride == -1 and high - at >= VECTOR:
        whole = (high - at) & -VECTOR
        flip_run(at, source + lane - (at - to), whole, lane)
        at += whole
    while at < high:
        move_lane(at, source + (at - to) * stride, lane)
        at += lane


@called
def stride_items(
    to: int, source: int, size: int, stride: int, item: int, begin: int, end: int
) -> None:
    """`stride_lanes`, for items of any size."""
    keep_apart(0)
    at, high = max(to, begin), min(to + size, end)
    streams = (at | item) & LINE - 1 == 0 and high - at >= STREAM_FROM and end - at > CACHE_SHARE
    ahead = (AHEAD // item + 1) * item * stride
    while at < high:
        first, done = source + (at - to) * stride, 0
        if streams:
            while done < item:
                prefetch(first + done + ahead)
                stream_line(at + done, first + done)
                done += LINE
        else:
            memcpy(at, first, item)
        at += item
    if streams:
        fence(0)


@inlined
def copy_item(to: int, source: int, item: int, lane: int) -> None:
    if lane:
        move_lane(to, source, lane)
    else:
        memcpy(to, source, item)


@inlined
def run_at(starts: int, stops: int, longest: int, i: int) -> tuple[int, int]:
    """The start and stop of run `i`. A run longer than `longest` is treated as empty."""
    start, stop = load(starts, i), load(stops, i)
    return start, stop if stop - start <= longest else start
