"""Helpers with which kernels copy, fill and reverse *runs*, which are contiguous bytes.

Each thread writes its own part of the output, from the address `begin` to the address `end`, in
order. A write may therefore continue past the end of its run, into space that the next run
overwrites. A tiny row then costs one store and no mispredicted branch. Runs that are long, or near
`begin` or `end`, are clipped to that range and written exactly.

`to` is the address of the run and `size` is its length in bytes. A *word* is an item of 1, 2, 4 or
8 bytes. To *stream* is to write with non-temporal stores, which bypass the cache.
"""

from __future__ import annotations

from .constants import LINE, STREAM_FROM, VECTOR
from .decorators import inlined, not_inlined
from .simd.memory import (
    fence,
    flip_vector,
    load,
    memcpy,
    move_vector,
    move_word,
    prefetch,
    prefetch_beyond,
    prevent_inlining,
    prevent_unrolling,
    stream_line,
)

AHEAD = 4096  # the prefetch distance, in bytes
_LIBRARY_COPY_FROM = 2048  # bytes; memcpy is slow to start, but quickest from this size
CACHE_SHARE = 1 << 22  # bytes that one thread can hope to keep cached


@not_inlined
def copy_exactly(to: int, source: int, size: int, begin: int, end: int) -> None:
    """Copy the part of a run that lies between `begin` and `end`, and write nothing else."""
    prevent_inlining(0)
    low, high = max(to, begin), min(to + size, end)
    shift = source - to
    # A long run is streamed if the thread's later writes would evict it from the cache anyway.
    if high - low >= STREAM_FROM and end - low > CACHE_SHARE:
        at = low + (-low & LINE - 1)  # `low`, rounded up to a cache line
        quarter = (high - at) >> 2 & -LINE  # a quarter of the rest, in whole lines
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
    """Copy a run, in whole vectors if it is short. Reads stay below the address `source_end`."""
    room = min(end - to, source_end - source)
    if (to >= begin) & (size < _LIBRARY_COPY_FROM) & (size + VECTOR <= room):
        move_vector(to, source)
        done = VECTOR
        while done < size:
            move_vector(to + done, source + done)
            done += VECTOR
            prevent_unrolling(done)
    else:
        copy_exactly(to, source, size, begin, end)


@not_inlined
def fill_exactly(to: int, size: int, pattern: int, period: int, begin: int, end: int) -> None:
    """Like `fill_run`, but write nothing beyond the end of the run."""
    prevent_inlining(0)
    at, high = max(to, begin), min(to + size, end)
    if not period:
        if high - at >= STREAM_FROM and end - at > CACHE_SHARE:
            head = -at & LINE - 1  # bytes up to the next cache line
            memcpy(at, pattern, head)
            at, pattern = at + head, pattern + head
            while at + LINE <= high:
                stream_line(at, pattern)
                at += LINE
            fence(0)
        while at + VECTOR <= high:
            move_vector(at, pattern)
            at += VECTOR
            prevent_unrolling(at)
        period = VECTOR
    while at < high:
        memcpy(at, pattern, min(period, high - at))
        at += period


@inlined
def fill_run(to: int, size: int, pattern: int, period: int, begin: int, end: int) -> None:
    """Fill a run with copies of the `period` bytes at the address `pattern`.

    A period of 0 means that `pattern` is a scalar repeated over two cache lines, so that whole
    vectors can be copied from it.
    """
    stop = to + size
    if (period == 0) & (to >= begin) & (size < STREAM_FROM) & (stop + 2 * VECTOR <= end):
        while True:
            prefetch_beyond(to)
            move_vector(to, pattern)
            move_vector(to + VECTOR, pattern)
            to += 2 * VECTOR
            prevent_unrolling(to)
            if to >= stop:
                return
    fill_exactly(to, size, pattern, period, begin, end)


@inlined
def flip_run(to: int, source_end: int, size: int, word_bytes: int) -> None:
    """Copy the `size` bytes below the address `source_end`, reversing the order of their words.

    This reads and writes up to one vector more than `size`.
    """
    done = 0
    while True:
        source_end -= VECTOR
        # Each row is read backwards, so the CPU cannot predict that the next rows lie ahead.
        prefetch(source_end + AHEAD)
        flip_vector(to + done, source_end, word_bytes)
        done += VECTOR
        prevent_unrolling(done)
        if done >= size:
            return


@not_inlined
def stride_words(
    to: int, source: int, size: int, stride: int, word_bytes: int, begin: int, end: int
) -> None:
    """Write a run of words in which word ``k`` is word ``k * stride`` of `source`."""
    prevent_inlining(0)
    at, high = max(to, begin), min(to + size, end)
    if stride == -1 and high - at >= VECTOR:
        whole = (high - at) & -VECTOR  # rounded down to whole vectors
        flip_run(at, source + word_bytes - (at - to), whole, word_bytes)
        at += whole
    while at < high:
        move_word(at, source + (at - to) * stride, word_bytes)
        at += word_bytes


@not_inlined
def stride_items(
    to: int, source: int, size: int, stride: int, item: int, begin: int, end: int
) -> None:
    """Like `stride_words`, but for items of any size. An item has `item` bytes."""
    prevent_inlining(0)
    at, high = max(to, begin), min(to + size, end)
    # Streaming writes whole cache lines, so `at` and `item` must both be multiples of LINE.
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
def copy_item(to: int, source: int, item: int, word_bytes: int) -> None:
    """Copy one item of `item` bytes. `word_bytes` is its size if it is a word, and 0 otherwise."""
    if word_bytes:
        move_word(to, source, word_bytes)
    else:
        memcpy(to, source, item)


@inlined
def run_at(starts: int, stops: int, longest: int, i: int) -> tuple[int, int]:
    """Return the start and stop of range `i`, in items. One longer than `longest` is made empty."""
    start, stop = load(starts, i), load(stops, i)
    return start, stop if stop - start <= longest else start
