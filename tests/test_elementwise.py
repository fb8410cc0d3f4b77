import itertools

import numpy as np
import pytest
from helpers import ARITHMETIC, EXAMPLE, NESTED, assert_close, assert_same, is_float, run_python

import ragged
from ragged.backends.cuda.ufunc_table import UFUNCS


def awkward_values(dtype):
    dtype = np.dtype(dtype)
    if is_float(dtype):
        return np.array([0, -0.0, 0.5, -0.75, 1, -1, 2.5, -7, 3, np.inf, -np.inf, np.nan]).astype(
            dtype
        )
    if dtype.kind == "b":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    return np.array(
        [0, 1, 2, 3, 7, 64, limits.max, limits.min, *([-1, -7] if limits.min else [])], dtype
    )


def check_ufunc(on, ufunc, columns):
    operands = [on.rows(column, [1, 0, len(column) - 1]) for column in columns]
    with np.errstate(all="ignore"):
        try:
            wanted = ufunc(*columns)
        except (TypeError, ValueError) as error:
            with pytest.raises(TypeError if isinstance(error, TypeError) else ValueError):
                ufunc(*operands)
            return
        got = ufunc(*operands)
    for ours, theirs in zip(got, wanted, strict=True) if ufunc.nout > 1 else [(got, wanted)]:
        ours = on.host(ours.data)
        assert_close(ours, theirs)
        if is_float(ours.dtype) and "max" not in ufunc.__name__ and "min" not in ufunc.__name__:
            assert (
                np.signbit(ours[theirs == 0]).tolist() == np.signbit(theirs[theirs == 0]).tolist()
            )


@pytest.mark.parametrize("name", sorted(UFUNCS))
def test_every_ufunc_on_every_dtype(on, name):
    ufunc = getattr(np, name)
    for dtype in ARITHMETIC:
        values = awkward_values(dtype)
        if name == "reciprocal" and not is_float(dtype):
            values = values[values != 0]  # NumPy's answer depends on the platform
        if name == "sign" and is_float(dtype) and np.dtype(dtype).kind == "V":
            values = np.delete(values, 1)  # ml_dtypes alone keeps the sign of -0.0
        columns = [grid.ravel() for grid in np.meshgrid(*[values] * ufunc.nin)]
        if name == "power" and values.dtype.kind == "i":
            check_ufunc(on, ufunc, columns)
            columns[1] = columns[1] & 7
        check_ufunc(on, ufunc, columns)


@pytest.mark.parametrize(
    "ufunc", [np.add, np.less, np.true_divide, np.logical_and], ids=lambda f: f.__name__
)
def test_mixed_dtypes(on, ufunc):
    for left, right in itertools.permutations(["?", "i1", "u2", "i4", "i8", "u8", "f2", "f4"], 2):
        check_ufunc(
            on, ufunc, [g.ravel() for g in np.meshgrid(awkward_values(left), awkward_values(right))]
        )


def test_astype(on):
    for source, target in itertools.product(ARITHMETIC, ARITHMETIC):
        data = np.array([0, 1, 2.7, 100]).astype(source)
        assert_same(on.host(on.rows(data, [4]).astype(target).data), data.astype(target))
    assert on.array([[-1, 300]]).astype("u1").tolist() == [[255, 44]]


def test_python_scalars_do_not_widen(on):
    a = on.array(EXAMPLE, "u1")
    assert (a + 1).dtype == (2 * a).dtype == np.uint8 and (a * 0.5).dtype == np.float64
    assert (a.astype("f2") * 0.1).dtype == np.float16 and (a + np.int32(1)).dtype == np.int32
    assert (10 - a).tolist() == [[8, 3], [], [5, 9, 2]]
    assert (a > -1).all() and (a < 2**70).all() and not (a.astype("u8") == -1).any()
    assert np.add(a, a, dtype="f4").dtype == np.float32
    with pytest.raises(OverflowError):
        a + 300


def test_broadcasting(on):
    a, data = on.array(EXAMPLE), np.arange(30).reshape(5, 2, 3)
    wide, row = on.rows(data, [2, 0, 3]), [0, 0, 2, 2, 2]
    assert (a + on([10, 20, 30])[:, None]).tolist() == [[12, 17], [], [35, 31, 38]]
    assert (on([[1]]) + a).tolist() == (a + on([1])).tolist() == (a + 1).tolist()
    for shape in [(3,), (2, 1), (1, 1, 2, 3), (3, 1, 1, 3), (3, 1, 2, 1)]:
        other = np.arange(np.prod(shape)).reshape(shape)
        flat = other if len(shape) < 4 else other[row if len(other) > 1 else [0], 0]
        assert_same(on.host((wide * on(other)).data), data * flat)
    assert_same(on.host((wide + a[..., None, None]).data), data + on.host(a.data)[:, None, None])
    assert (on.array(NESTED) * on([[[1]], [[2]], [[0]], [[4]]])).tolist() == [
        NESTED[0],
        [],
        [[0], [], [0] * 3],
        [[]],
    ]


def test_equal_offsets_built_apart(on):
    assert (on.array([[1, 2], [3]]) + on.array([[10, 20], [30]])).tolist() == [[11, 22], [33]]


def test_in_place_operators_rebind(on):
    a = b = on.array(EXAMPLE)
    a += 1
    assert b.tolist() == EXAMPLE and a.tolist() == [[3, 8], [], [6, 2, 9]]


def test_numpy_functions(on):
    a = on.array(EXAMPLE, "i4")
    assert np.where(a > 4, a, -100).tolist() == [[-100, 7], [], [5, -100, 8]]
    assert (
        np.where(a > 4, a, -100).dtype == np.int32 and np.where(a > 4, 0.5, a).dtype == np.float64
    )
    assert np.where(a.astype("f4") - 2, 1, 0).tolist() == [[0, 1], [], [1, 1, 1]]
    for candidates in (
        [8, 2, 2, 99],
        [2.0, 8.0, 7.5, np.nan],
        on([8, 2], "u8"),
        on.array([[2], [8]]),
    ):
        assert np.isin(a, candidates).tolist() == [[True, False], [], [False, False, True]]
    assert np.isin(a, [], invert=True).all() and np.isin(a, 7).sum() == 1
    assert np.zeros_like(a).tolist() == [[0, 0], [], [0] * 3] and np.ones_like(a, "f4").sum() == 5
    assert np.full_like(a, 3).tolist() == np.clip(a, 3, 3).tolist()
    assert (
        np.flip(a).tolist() == [[8, 1, 5], [], [7, 2]]
        and np.flip(a, 1).tolist() == a.reverse().tolist()
    )
    assert np.concatenate([a, a], axis=1).tolist() == a.concat(a).tolist()
    assert np.sum(a) == 23 and np.max(a) == 8 and np.sum(a, 1, dtype="i2").dtype == np.int16
    assert np.cumsum(a, axis=1).tolist() == a.cumsum(1).tolist()
    assert np.sort(a).tolist() == a.sort().tolist() and np.take(a, [2], axis=0).tolist() == [
        [5, 1, 8]
    ]


def test_array_equal(on):
    a, nan = on.array(EXAMPLE), on.array([[np.nan]])
    assert ragged.array_equal(a, a.astype("f4")) and np.array_equal(a, a.copy())
    for other in (a + 1, a[:2], on.rows([2, 7, 5, 1, 8], [2, 1, 2]), a.data):
        assert not ragged.array_equal(a, other)
    assert not ragged.array_equal(nan, nan) and ragged.array_equal(nan, nan, equal_nan=True)
    for rows in ([["ab", "c"]], [[1j, 2j]]):
        odd = on.array(rows)
        assert ragged.array_equal(odd, odd.copy(), True) and not ragged.array_equal(
            odd, odd.reverse()
        )


def test_large_calls_are_numpys_on_any_number_of_threads(on_host):
    x = np.random.default_rng(0).standard_normal((300_000, 3)).astype("f4")
    a = on_host.rows(x, [100_000, 0, 200_000])
    for call in (
        lambda x: x * np.arange(3) + 1,
        lambda x: np.where(x > 0, x, -0.0),
        lambda x: np.isin(x.astype("i4"), [1, 2**40, -2]),
        lambda x: np.isin(x.astype("i1"), [0.5, 2], invert=True),
        lambda x: np.where(x.astype("i1"), 7, x.astype("i2")),
        lambda x: np.where(x[..., :1] > 0, x, np.arange(3.0)),
    ):
        assert call(a).dtype == call(x).dtype and call(a).data.tobytes() == call(x).tobytes()
    with pytest.warns(RuntimeWarning, match="invalid value"):
        np.log(a)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        a / 0


def test_errors(on):
    a = on.array(EXAMPLE, "u2")
    for call, error, message in [
        (lambda: a + a[::-1], ValueError, "row 0 has 2 in one array and 3"),
        (lambda: a + a[:2], ValueError, "cannot line up"),
        (lambda: a + on([1, 2, 3]), ValueError, r"values\[:, None\]"),
        (lambda: a + a[..., None], ValueError, "cannot line up"),
        (lambda: np.add(a, 1, out=a), TypeError, "out="),
        (lambda: np.sum(a, out=np.zeros(())), TypeError, "out="),
        (lambda: np.add.reduce(a), TypeError, "not supported"),
        (lambda: a @ a, TypeError, "with_data"),
        (lambda: a + 1j, TypeError, "not complex128"),
        (lambda: np.ptp(a), TypeError, "does not take a RaggedArray"),
        (lambda: np.where(a > 2, a, -100), ValueError, "does not fit"),
        (lambda: np.full_like(a, -1), ValueError, "does not fit"),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.cuda
def test_ufuncs_outside_the_table(gpu):
    with pytest.raises(TypeError, match="gcd is not available on the GPU"):
        np.gcd(gpu.array(EXAMPLE), 2)


@pytest.mark.cuda
def test_a_first_addition_compiles_one_module():
    code = """
        import ragged
        print(len((ragged.array([[1]], device="cuda") + 1).data.runtime.modules))
        """
    assert run_python(code) == "1\n"
