"""The ufuncs that run on the GPU: for each, its CUDA expression on integers and on floats.

An expression reads its operands as `a`, `b` and `c`, of type `Value`. Integers are computed in 64
bits (one-byte integers sometimes in 32) and truncated when stored. Each *family* of ufuncs is
compiled as one kernel, so that cheap functions do not need the registers of costly ones.
"""

from __future__ import annotations

Family = dict[str, tuple[str, str]]  # an expression is "" where the ufunc does not apply


def _both(**expressions: str) -> Family:
    return {name: (text, text) for name, text in expressions.items()}


def _floats(**expressions: str) -> Family:
    return {name: ("", text) for name, text in expressions.items()}


def _integers(**expressions: str) -> Family:
    return {name: (text, "") for name, text in expressions.items()}


_ARITHMETIC: Family = {
    **_both(
        positive="a", negative="-a", add="a + b", subtract="a - b", multiply="a * b",
        square="a * a", conjugate="a", sign="a != a ? a : Value((a > 0) - (a < 0))",
        maximum="a >= b || a != a ? a : b", minimum="a <= b || a != a ? a : b",
        fmax="a >= b || b != b ? a : b", fmin="a <= b || b != b ? a : b",
        equal="a == b", not_equal="a != b", less="a < b", less_equal="a <= b",
        greater="a > b", greater_equal="a >= b", isnan="a != a",
        logical_and="a && b", logical_or="a || b", logical_xor="!a != !b", logical_not="!a",
    ),
    **_integers(
        bitwise_and="a & b", bitwise_or="a | b", bitwise_xor="a ^ b", invert="~a",
        left_shift="u64(b) < 64 ? Value(u64(a) << b) : 0",
        right_shift="u64(b) < 8 * sizeof b ? a >> b : -Value(a < 0)",
    ),
    **_floats(
        divide="a / b", sqrt="sqrt(a)", fabs="fabs(a)", rint="rint(a)", copysign="copysign(a, b)",
        signbit="copysign(Value(1), a) < 0",
    ),
    "absolute": ("a < 0 ? -a : a", "fabs(a)"),
    "floor": ("a", "floor(a)"),
    "ceil": ("a", "ceil(a)"),
    "trunc": ("a", "trunc(a)"),
    "isinf": ("0", "isinf(a)"),
    "isfinite": ("1", "isfinite(a)"),
}  # fmt: skip

_DIVISION: Family = {
    **_both(floor_divide="floor_divide(a, b)", remainder="floor_remainder(a, b)"),
    "fmod": ("b && b + 1 ? a % b : b > 0 && a != b ? a : 0", "fmod(a, b)"),
    "power": ("integer_power(a, b)", "pow(a, b)"),
    "reciprocal": ("a == 1 || (a < 0 && a + 1 == 0) ? a : 0", "1 / a"),
}

_EXPONENTIAL = _floats(
    exp="exp(a)", exp2="exp2(a)", expm1="expm1(a)", log="log(a)", log2="log2(a)",
    log10="log10(a)", log1p="log1p(a)", cbrt="cbrt(a)", hypot="hypot(a, b)", tanh="tanh(a)",
    logaddexp="a == b ? a + Value(0.6931471805599453) : fmax(a, b) + log1p(exp(-fabs(a - b)))",
)  # fmt: skip

_TRIGONOMETRY = _floats(
    sin="sine(a)", cos="cosine(a)", tan="tangent(a)", arcsin="asin(a)", arccos="acos(a)",
    arctan="atan(a)", arctan2="atan2(a, b)", sinh="sinh(a)", cosh="cosh(a)", arcsinh="asinh(a)",
    arccosh="acosh(a)", arctanh="atanh(a)",
    deg2rad="a * Value(PI / 180)", radians="a * Value(PI / 180)",
    rad2deg="a * Value(180 / PI)", degrees="a * Value(180 / PI)",
)  # fmt: skip

# Each entry pairs a family with the greatest number of operands that its ufuncs take.
FAMILIES = (
    (2, _ARITHMETIC),
    (2, _DIVISION),
    (2, _EXPONENTIAL),
    (2, _TRIGONOMETRY),
    (3, _both(where="a ? b : c")),
)

MEMORY_BOUND = frozenset({*_ARITHMETIC, "where"})  # moving the data is most of their work
CHEAP = MEMORY_BOUND | set(_EXPONENTIAL)  # loading elements one by one would be much of their work
ON_BOOLS = {"invert": "logical_not"}  # the ufunc to run instead when the operands are bools
UFUNCS = frozenset({name for _, family in FAMILIES for name in family} - {"where"} | {"divmod"})
