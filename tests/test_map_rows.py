"""`ragged.map_rows`, compiled and as a Python loop."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ragged
from ragged import RaggedArray, map_rows

ROWS = [[2, 7], [], [5, 1, 8], [], [3]]
A = ragged.array(ROWS)


@pytest.fixture
def compiled(monkeypatch, force_host_backend):
    """The module of the compiled loop, which here shares even tiny calls between three threads."""
    pytest.importorskip("numba")
    from ragged.backends.row_loops import numba_loop

    force_host_backend("numba")
    monkeypatch.setattr(numba_loop, "_SHARED_FROM", 1e-12)
    monkeypatch.setattr(ragged.backends.threads, "_requested", 3)
    return numba_loop


@pytest.fixture(params=["python", "compiled"])
def either(request, force_host_backend):
    force_host_backend("numpy")
    return request.getfixturevalue("compiled") if request.param == "compiled" else None


@pytest.fixture
def compilations(compiled, monkeypatch):
    calls, original = [], compiled.compile_loop
    monkeypatch.setattr(compiled, "compile_loop", lambda *x: calls.append(0) or original(*x))
    return calls


def total(row):
    result = 0
    for x in row:
        result += x
    return result


def head(row, n):
    return row[:n]


def repeated(row, n):
    out = np.empty(len(row) * n, row.dtype)
    for i in range(len(out)):
        out[i] = row[i // n]
    return out


def mixed(row):
    return len(row), row[::-1], len(row) > 1, [x / 2 for x in row if x > 4]


def test_scalars_arrays_and_lists_in_a_tuple(either):
    count, back, is_long, halves = map_rows(mixed, A)
    assert (count.tolist(), count.dtype) == ([len(x) for x in ROWS], np.int64)
    assert (back.tolist(), back.dtype) == ([x[::-1] for x in ROWS], np.int64)
    assert (is_long.tolist(), is_long.dtype) == ([len(x) > 1 for x in ROWS], bool)
    assert (halves.tolist(), halves.dtype) == ([[3.5], [], [2.5, 4.0], [], []], np.float64)


def test_dtype(either):
    results = map_rows(mixed, A, dtype=("u1", None, "f4", "f2"))
    assert [x.dtype for x in results] == ["u1", "i8", "f4", "f2"]
    assert results[3].tolist() == [[3.5], [], [2.5, 4.0], [], []]
    assert {x.dtype for x in map_rows(mixed, A, dtype="f4")} == {np.dtype("f4")}
    with pytest.raises(ValueError, match="900 does not fit in int8"):
        map_rows(total, A * 100, dtype="i1")
    with pytest.raises(ValueError, match=r"2 entries.*4 result"):
        map_rows(mixed, A, dtype=("f4", "f4"))


def test_every_kind_of_argument(either):
    def function(points, matrix, weight, shift, nothing, word):
        return points[:, ::-1], matrix[1, 2] * weight + shift + len(word) + (nothing is None)

    points = RaggedArray.from_lengths(np.arange(24).reshape(6, 4)[:, ::2], [2, 0, 3, 1])[1:]
    matrices = np.arange(36, dtype=">i4").reshape(2, 3, 6).T[::2].transpose(0, 2, 1)
    flipped, numbers = map_rows(function, points, matrices, [1, 2, 3], 0.5, None, "ab")
    assert flipped.tolist() == [[x[::-1] for x in row] for row in points.tolist()]
    assert numbers.tolist() == (matrices[:, 1, 2] * [1, 2, 3] + 3.5).tolist()


def test_zero_rows_keep_the_form_of_the_result(either):
    for some, none in zip(map_rows(mixed, A)[:3], map_rows(mixed, A[:0]), strict=False):
        assert (type(none), none.dtype, len(none)) == (type(some), some.dtype, 0)
    wide = RaggedArray.from_lengths(np.ones((0, 3), "f4"), [])
    assert map_rows(head, wide, 1).shape == (0, None, 3)


def test_only_empty_rows(either):
    result = map_rows(head, ragged.array([[], []], "i8"), 1)
    assert (result.tolist(), result.dtype) == ([[], []], np.int64)


@pytest.mark.parametrize("dtype", ["?", "f2", "c8", "M8[s]"])
def test_other_dtypes(either, dtype):
    a = A.astype(dtype)
    result = map_rows(head, a, 2)
    assert result.tolist() == [row[:2] for row in a.tolist()]
    assert result.dtype == ("f4" if dtype == "f2" else dtype)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_the_python_loop_promotes_as_numba_does(compiled, force_host_backend, dtype):
    def function(r):
        scalars = r[0] + r[2], r[0] * 2, r[0] * 0.5, r[0] ** 2, r[0] / r[1], r.sum() / len(r)
        return (*scalars, r.max(), r * 2, r * 0.5, r + r)

    a = ragged.array([[200, 7, 100]], dtype)
    expected = [(x.dtype, x.tolist()) for x in map_rows(function, a)]
    force_host_backend("numpy")
    assert [(x.dtype, x.tolist()) for x in map_rows(function, a)] == expected


def test_integers_wrap_at_64_bits(either):
    def polynomial(row):
        value = 17
        for x in row:
            value = value * 1_000_003 + x
        return value

    expected = (17 * 1_000_003**9 + sum(200 * 1_000_003**i for i in range(9))) % 2**64
    assert map_rows(polynomial, ragged.array([[200] * 9], "u1")).view("u8") == [expected]


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_results_that_outgrow_their_buffers(compiled, threads):
    rng = np.random.default_rng(0)
    lengths = np.r_[rng.integers(0, 4, 3000), 50_000, rng.integers(0, 40, 300)]
    a = RaggedArray.from_lengths(rng.integers(0, 99, lengths.sum()), lengths)
    counts = rng.integers(0, 9, len(a))
    ragged.set_num_threads(threads)
    for _ in range(2):  # the second call is divided by the measured time
        result = map_rows(repeated, a, counts)
        assert np.array_equal(result.data, np.repeat(a.data, np.repeat(counts, lengths)))
        assert np.array_equal(result.lengths, lengths * counts)


def test_tasks_are_balanced_by_items(compiled):
    offsets = np.cumsum([0] + [1000] * 100 + [0] * 900)
    edges = compiled._edges([offsets], 1000, 104_000, 4)
    assert np.ptp(np.diff(offsets[edges] + 4 * np.array(edges))) < 4000 and len(edges) == 5


def test_each_row_is_computed_once(compiled):
    import numba

    def record(x):
        seen.append(x)

    @numba.njit
    def function(i):
        with numba.objmode():
            record(i)
        return np.zeros(i * 50)

    seen = []
    assert map_rows(function, np.arange(40)).lengths.tolist() == list(range(0, 2000, 50))
    assert sorted(seen) == list(range(40))


def test_arrays_made_in_the_function_do_not_overlap(either):
    def function(n):
        first, kept = np.zeros(n, np.int16), np.full(3, 0.5)
        for i in range(n):  # more than fits in the scratch memory
            step = np.empty_like(kept)
            for j in range(3):
                step[j] = kept[j] + i
            first[i] += i
            kept = step
        return first, kept, np.zeros((1, 2), dtype=np.bool_)

    sizes = [3, 0, 2000, 5, 20_000]
    first, kept, flags = map_rows(function, sizes)
    assert first.tolist() == [list(range(n)) for n in sizes] and first.dtype == np.int16
    assert kept.tolist() == [[0.5 + sum(range(n))] * 3 for n in sizes]
    assert flags.tolist() == [[[False, False]]] * 5
    with pytest.raises(ValueError, match="row 1: negative dimensions"):
        map_rows(function, [1, -1])


def test_small_vectors_use_scratch_memory(compiled):
    def gap(n):
        first, second = np.zeros(n), np.empty(1)
        return np.int64(second.ctypes.data) - np.int64(first.ctypes.data)

    assert map_rows(gap, [2, 4, 100]).tolist() == [16, 32, 800]


def test_a_dtype_may_be_a_string(either):
    result = map_rows(lambda n: np.zeros(n, "int32"), [2, 0])
    assert (result.tolist(), result.dtype) == ([[0, 0], []], np.int32)


class Picky(ValueError):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def fails(row, how):
    if len(row) == 0:
        if how == 0:
            return row[0]
        if how == 1:
            return row.sum() // len(row)
        if how == 2:
            raise KeyError("no items")
        if how == 3:
            raise Picky("this", "that")
        return np.take_along_axis(row, np.array([10**9]), 0)[0]
    return 0


@pytest.mark.parametrize(
    ("how", "kind"),
    list(enumerate([IndexError, ZeroDivisionError, KeyError, ValueError, IndexError])),
)
def test_an_exception_names_the_lowest_failing_row(either, how, kind):
    lengths = np.r_[np.ones(1500, int), np.zeros(1500, int)]
    a = RaggedArray.from_lengths(np.ones(1500, int), lengths)
    for _ in range(3):
        with pytest.raises(kind, match="failed on row 1500: "):
            map_rows(fails, a, how)


def test_a_failure_does_not_keep_the_arguments_alive(compiled):
    data = np.zeros(1, int)
    reference = weakref.ref(data)
    with pytest.raises(IndexError):
        map_rows(fails, RaggedArray.from_lengths(data, [1, 0]), 0)
    del data
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("row", [1, 13, 300, 599])
def test_item_shapes_must_agree(either, row):
    with pytest.raises(ValueError, match=rf"row {row}: .*\(3,\), but of shape \(2,\) for row 0"):
        map_rows(lambda n: np.ones((1, n)), np.where(np.arange(600) < row, 2, 3))


def test_unsupported_results(either):
    def first(row):
        for x in row:
            return x

    with pytest.raises(TypeError, match=r"row 1: .*None"):
        map_rows(first, A)
    for function in (lambda row: None, lambda row: "text", lambda row: (1, (2, 3))):
        with pytest.raises(TypeError, match="must return a number"):
            map_rows(function, A)


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ((A, total), TypeError, "function as its first argument"),
        ((total, 3), TypeError, "at least one ragged or dense array"),
        ((head, A), TypeError, r"1 argument\(s\), but it takes \(row, n\)"),
        ((head, A, [1, 2]), ValueError, r"same number of rows.*\[5, 2\]"),
        ((total, ragged.array([[[1]]])), ValueError, r"one level.*flatten"),
        ((head, A, np.random.default_rng(0)), TypeError, "not Generator"),
        ((head, A, {"n": 1}), TypeError, "not dict"),
    ],
)
def test_bad_arguments(either, arguments, kind, message):
    with pytest.raises(kind, match=message):
        map_rows(*arguments)


def writes(row):
    row[:] = 0
    return 0


def test_rows_are_read_only(either):
    with pytest.raises((TypeError, ValueError), match="read-only"):
        map_rows(writes, A)
    assert A.tolist() == ROWS and A.data.flags.writeable


def calls_python(row):
    return total(row)


def calls_a_missing_method(row):
    return row.tolist()


def indexes_flat(row):
    return row.flat[10**9]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (calls_python, "Define total inside the function"),
        (calls_a_missing_method, "'tolist'"),
        (indexes_flat, "ravel"),
        (writes, "copy it first"),
    ],
)
def test_a_compile_error_points_at_the_line(compiled, function, reason):
    with pytest.raises(TypeError, match=reason) as caught:
        map_rows(function, A)
    line = function.__code__.co_firstlineno + 1
    assert f'File "{__file__}", line {line}\n' in str(caught.value)
    assert len(str(caught.value).splitlines()) == 5 and caught.value.__suppress_context__


def test_njit_functions_keep_their_options(compiled):
    import numba

    ratio = numba.njit(error_model="numpy")(lambda row: 6 / len(row))
    assert map_rows(ratio, A).tolist() == [3, np.inf, 2, np.inf, 6]
    declared = map_rows(numba.njit("f4(i8[:])")(total), A)
    assert (declared.tolist(), declared.dtype) == ([*map(sum, ROWS)], np.float32)


def test_built_in_functions_and_defaults(either):
    assert map_rows(len, A).tolist() == [*map(len, ROWS)]
    for k in (1, 2):
        assert map_rows(lambda row, k=k: k, A).tolist() == [k] * 5


def test_the_same_code_and_values_compile_once(compilations):
    for k in (1, 1, 1, 2, 1):
        assert map_rows(lambda row: len(row) + k, A).tolist() == [len(x) + k for x in ROWS]  # noqa: B023
        map_rows(lambda row, n: len(row) + n, A, k)
    assert len(compilations) == 3


SETTINGS = types.ModuleType("settings")
SETTINGS.value = OFFSET = 0


def test_changed_constants_are_never_stale(compiled, monkeypatch):
    small, large, zero = np.zeros(2), np.zeros(200_000), 0.0

    def function(i):
        return np.copysign(small[i] + large[i] + OFFSET + SETTINGS.value, zero)

    def value():
        return map_rows(function, [1])[0]

    assert value() == 0
    small[1] = 1
    assert value() == 1
    large[1] = 1
    assert value() == 2
    monkeypatch.setattr(sys.modules[__name__], "OFFSET", 1)
    assert value() == 3
    monkeypatch.setattr(SETTINGS, "value", 1)
    assert value() == 4
    zero = -0.0
    assert value() == -4


def test_the_cache_drops_the_least_recently_used_loop(compiled, compilations, monkeypatch):
    monkeypatch.setattr(compiled, "MOST_LOOPS", 2)
    monkeypatch.setattr(compiled, "_cache", {})
    for k in (0, 1, 0, 2, 0):
        map_rows(lambda i, k=k: k, [0])
    assert (len(compiled._cache), len(compilations)) == (2, 3)


def test_a_seed_for_each_row_repeats(either):
    def draw(seed):
        np.random.seed(seed)
        return np.random.random()

    expected = [np.random.RandomState(seed).random() for seed in range(20)]
    assert map_rows(draw, np.arange(20)).tolist() == expected


def check_repeated(n):
    assert map_rows(repeated, A, np.full(5, n)).tolist() == [np.repeat(x, n).tolist() for x in ROWS]


def test_calls_from_several_threads(compiled):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check_repeated, range(60)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_fork(compiled):
    check_repeated(2)
    child = multiprocessing.get_context("fork").Process(
        target=check_repeated, args=(3,), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_stops_a_long_call(compiled, request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))

    def slow(steps):
        x = 0.5
        for _ in range(steps):
            x = np.cos(x)
        return x

    map_rows(slow, np.zeros(10**5, int))  # an earlier call that was quick must not mislead
    steps, start = np.full(10**5, 10**5), time.monotonic()  # minutes of work
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        map_rows(slow, steps)
    assert time.monotonic() - start < 10
    assert map_rows(slow, [0]).tolist() == [0.5]


def test_tensors(either):
    torch = pytest.importorskip("torch")
    t = ragged.torch.tensor(ROWS)
    result = map_rows(head, t, torch.tensor(1), dtype=torch.float32)
    assert isinstance(result, ragged.torch.RaggedTensor) and result.dtype == torch.float32
    assert result.tolist() == [x[:1] for x in ROWS]
    assert torch.equal(map_rows(total, t), torch.tensor([*map(sum, ROWS)]))
    assert map_rows(head, t, torch.arange(5)).tolist() == [x[:i] for i, x in enumerate(ROWS)]
    learnt = t.with_data(t.data.float().requires_grad_())
    with pytest.raises(ValueError, match="no gradient"):
        map_rows(head, learnt, 1)
    with pytest.raises(ValueError, match="requires grad"):
        map_rows(head, A, torch.ones(5, requires_grad=True))
    with torch.no_grad():
        assert map_rows(head, learnt, 1).tolist() == result.tolist()


@pytest.mark.cuda
def test_the_gpu_is_refused(gpu):
    for arguments in ((gpu.array(ROWS), 1), (A, gpu(np.arange(5)))):
        with pytest.raises(TypeError, match=r'"Your own kernel" in docs/tutorials/gpu\.md'):
            map_rows(head, *arguments)


@pytest.mark.parametrize("change", [0, -1, 1])
def test_results_that_nearly_have_the_arguments_lengths(on_host, change):
    """Results of the argument's lengths are written in place. Two rows here trade an item."""

    def doubled(row, extra):
        out = np.full(len(row) + extra, -1)
        for i in range(min(len(row), len(out))):
            out[i] = 2 * row[i]
        return out

    rows = [list(range(n % 5 + 1)) for n in range(600)]
    extra = np.zeros(len(rows), int)
    extra[[7, 500]] = change, -change
    wanted = [
        [*(2 * x for x in row), -1][: len(row) + n] for row, n in zip(rows, extra, strict=True)
    ]
    for _ in range(2):  # the first call is cut into more tasks than later ones
        assert ragged.map_rows(doubled, ragged.array(rows), extra).tolist() == wanted


def test_a_list_of_uneven_rows_must_be_converted_first():
    for rows in (ROWS, list(A)):
        with pytest.raises(ValueError, match=r"Convert it with ragged\.array"):
            map_rows(lambda a, b: len(a) + len(b), A, rows)
    assert map_rows(lambda a, b: len(a) + len(b), A, [[1, 2]] * 5).tolist() == [4, 2, 5, 2, 3]
