// The operators of reductions and scans: sum, max, variance and so on.
// Macros: OPERATOR (the one to use), Value (the type that elements are loaded as) and Total (the
// type that they are accumulated in).
//
// An operator summarises consecutive items of a row in a State. It has these members:
// - identity() is the state of no items.
// - lift(x, item) is the state of the single value x, whose index in the flat data is `item`.
// - combine(a, b) merges two states, where a's items come just before b's. It is associative.
// - finish(state, start) is a reduction's Result for a whole row. start[0] and start[1] are the
//   row's offsets.
// - running(state) is a scan's Result for the last item that the state covers.

#include "values.cuh"

template <class T> DEVICE T infinity() { return T(__int_as_float(0x7f800000)); }

template <class T> DEVICE T greatest() {
    if constexpr (is_float<T>) return infinity<T>();
    else return is_same<T, u64> ? T(~0ull) : T(~0ull >> (65 - 8 * sizeof(T)));
}

template <class T> DEVICE T least() {
    if constexpr (is_float<T>) return -infinity<T>();
    else return ~greatest<T>();
}

// The base of the operators whose state is a single Total.
struct OfTotals {
    typedef Total State;
    typedef Total Result;
    double number;  // the operator's parameter, if it has one

    DEVICE State lift(Value x, i64) const { return x; }
    DEVICE Result finish(State state, const i64*) const { return state; }
    DEVICE Result running(State state) const { return state; }
};

struct SUM : OfTotals {
    DEVICE State identity() const { return is_float<Total> ? Total(-0.0) : 0; }  // -0.0 + x is x
    DEVICE State combine(State a, State b) const { return a + b; }
    DEVICE Result finish(State state, const i64*) const { return state + Total(0); }  // never -0.0, as in NumPy
};

struct MEAN : SUM {
    DEVICE Result finish(State state, const i64* start) const { return (state + Total(0)) / Total(start[1] - start[0]); }
};

// The variance, or with ROOT the standard deviation. `number` is NumPy's `ddof`. The state's `mean`
// is relative to `pivot`, which is one of the items, so that a large mean costs no precision.
// `squares` is the sum of squared deviations from the mean.
template <class T, bool ROOT> struct Variance {
    struct alignas(16) State { T pivot, mean, squares, count; };
    typedef T Result;
    double number;

    DEVICE State identity() const { return {0, 0, 0, 0}; }
    DEVICE State lift(Value x, i64) const { return {T(x), 0, T(x) - T(x), 1}; }
    DEVICE State combine(State a, State b) const {
        const T count = a.count + b.count, pivot = a.count ? a.pivot : b.pivot;
        const T share = is_same<T, float> ? __fdividef(b.count, fmax(count, T(1))) : b.count / fmax(count, T(1));
        const T apart = b.count ? (b.pivot - pivot) + (b.mean - a.mean) : 0, step = apart * share;
        return {pivot, a.mean + step, fma(apart * a.count, step, a.squares + b.squares), count};
    }
    DEVICE Result finish(State state, const i64* start) const {
        const T length = start[1] - start[0], result = state.squares / (length ? fmax(length - T(number), T(0)) : 0);
        return ROOT ? sqrt(result) : result;
    }
};
#define VAR Variance<Total, false>
#define STD Variance<Total, true>

struct PROD : OfTotals {
    DEVICE State identity() const { return 1; }
    DEVICE State combine(State a, State b) const { return a * b; }
};

// The minimum if LEAST, and otherwise the maximum. NaN propagates.
template <bool LEAST> struct Extreme : OfTotals {
    DEVICE State identity() const { return LEAST ? greatest<Total>() : least<Total>(); }
    DEVICE State combine(State a, State b) const { return (LEAST ? b < a : b > a) || b != b ? b : a; }
};
typedef Extreme<true> MIN;
typedef Extreme<false> MAX;

template <bool EVERY> struct Truth : OfTotals {
    DEVICE State identity() const { return EVERY; }
    DEVICE State lift(Value x, i64) const { return x != 0; }
    DEVICE State combine(State a, State b) const { return EVERY ? a && b : a || b; }
};
typedef Truth<true> ALL;
typedef Truth<false> ANY;

// The latest value that is not NaN, or else the latest NaN. As a scan, it fills gaps forward.
struct VALID : OfTotals {
    DEVICE State identity() const { return Total(__int_as_float(0x7fc00000)); }
    DEVICE State combine(State a, State b) const { return b == b || a != a ? b : a; }
};

// The same on the bits of float16 or bfloat16, because a conversion to float and back changes a
// NaN. `number` is the bits of infinity.
struct VALID_BITS : OfTotals {
    DEVICE bool is_nan(State x) const { return (int(x) & 0x7fff) > int(number); }
    DEVICE State identity() const { return 0x7fff; }
    DEVICE State combine(State a, State b) const { return !is_nan(b) || is_nan(a) ? b : a; }
};

// The position in the row of the minimum if LEAST, and otherwise of the maximum.
template <bool LEAST> struct Position {
    struct State { Value value; i64 item; };
    typedef u64 Result;
    double number;

    DEVICE State identity() const { return {0, -1}; }
    DEVICE State lift(Value x, i64 item) const { return {x, item}; }
    DEVICE State combine(State a, State b) const {  // the first NaN wins; ties go to the earlier item
        const bool better = a.value == a.value && !(LEAST ? b.value >= a.value : b.value <= a.value);
        return a.item < 0 || (b.item >= 0 && better) ? b : a;
    }
    DEVICE Result finish(State state, const i64* start) const { return state.item - *start; }
};
typedef Position<true> ARGMIN;
typedef Position<false> ARGMAX;

// The position of the first item in a row that equals `wanted`, or the row's length if none does.
struct FIND {
    typedef i64 State;
    typedef u64 Result;
    union { Value wanted; i64 bits; };

    DEVICE State identity() const { return greatest<i64>(); }
    DEVICE State lift(Value x, i64 item) const { return x == wanted ? item : identity(); }
    DEVICE State combine(State a, State b) const { return min(a, b); }
    DEVICE Result finish(State state, const i64* start) const { return min(state, start[1]) - start[0]; }
};

// The discounted sum y[t] = x[t] + discount * y[t - 1]. The discount is `number`, unless
// `with_factor` gives an element its own. The state is double for every T, because an error in
// the discount is multiplied by the number of items that it acts on.
// This operator and those below are templates because they compile only for floats.
template <class T> struct Discounted {
    struct State { double total, decay; };  // `decay` multiplies the total of all earlier items
    typedef T Result;
    double number;

    DEVICE State identity() const { return {-0.0, 1}; }
    DEVICE State lift(T x, i64) const { return {x, number}; }
    DEVICE State with_factor(State state, T factor) const { return {state.total, factor}; }
    DEVICE State combine(State a, State b) const {
        // The decay is clamped so that it cannot underflow to 0 or overflow to inf. Multiplying
        // that by a total of inf or 0 would give NaN.
        constexpr double LOW = 5e-324, HIGH = 1.7e308;
        const double decay = a.decay * b.decay;
        return {b.total + b.decay * a.total, a.decay && b.decay && decay == decay ? copysign(clamp(fabs(decay), LOW, HIGH), decay) : decay};
    }
    DEVICE Result finish(State state, const i64*) const { return state.total; }
    DEVICE Result running(State state) const { return state.total; }
};
#define DISCOUNTED Discounted<Total>

// The base of logsumexp and softmax. The state holds the maximum, `peak`, and the sum of exp(x -
// peak), which cannot overflow.
template <class T> struct Exponentials {
    struct alignas(2 * sizeof(T)) State { T peak, total; };
    double number;

    DEVICE State identity() const { return {-infinity<T>(), 0}; }
    DEVICE State lift(T x, i64) const { return {x, 1}; }
    DEVICE State combine(State a, State b) const {
        const T gap = a.peak == b.peak ? 0 : -fabs(a.peak - b.peak);  // inf - inf would be NaN
        // __expf is fast, and is inexact only where the term is too small to affect the sum.
        const T scale = is_same<T, float> ? __expf(gap) : exp(gap);
        return b.peak > a.peak ? State{b.peak, fma(a.total, scale, b.total)} : State{a.peak, fma(b.total, scale, a.total)};
    }
};

template <class T> struct LogSumExp : Exponentials<T> {
    typedef T Result;
    DEVICE Result finish(typename Exponentials<T>::State state, const i64*) const { return state.peak + log(state.total); }
};
#define LOGSUMEXP LogSumExp<Total>

// Computes what softmax needs to normalise a row. `number` is 1 for log_softmax and 0 for softmax.
// The result's `total` is the logarithm of the sum for log_softmax, and its reciprocal for softmax.
template <class T> struct Softmax : Exponentials<T> {
    typedef typename Exponentials<T>::State Result;
    DEVICE Result finish(Result state, const i64*) const {
        const T total = state.total + (state.peak - state.peak);  // an infinite peak makes the row NaN
        return {state.peak, this->number ? log(total) : 1 / total};
    }
};
#define SOFTMAX Softmax<Total>

// Applies a reduction's operator to two neighbouring columns of float16 or bfloat16. A thread then
// loads as many bytes at once as for float32, and finds the rows once for both columns.
template <class Op> struct Paired {
    typedef Two<typename Op::State> State;
    typedef Two<typename Op::Result> Result;
    Op op;

    DEVICE State identity() const { return {op.identity(), op.identity()}; }
    DEVICE State lift(Two<Value> x, i64 item) const { return {op.lift(x.low, item), op.lift(x.high, item)}; }
    DEVICE State combine(State a, State b) const {
        // Both columns have the same count. Saying so lets the compiler divide by it only once.
        if constexpr (is_same<Op, VAR> || is_same<Op, STD>) a.high.count = a.low.count, b.high.count = b.low.count;
        return {op.combine(a.low, b.low), op.combine(a.high, b.high)};
    }
    DEVICE Result finish(State state, const i64* start) const { return {op.finish(state.low, start), op.finish(state.high, start)}; }
};

// Loaded<Op>::type is what the operator's `lift` takes.
template <class Op> struct Loaded { typedef Value type; };
template <class Op> struct Loaded<Paired<Op>> { typedef Two<Value> type; };

typedef OPERATOR Operator;
typedef Loaded<Operator>::type Element;
constexpr bool PAIRED = !is_same<Element, Value>;
typedef Operator::State State;
typedef Operator::Result Result;
