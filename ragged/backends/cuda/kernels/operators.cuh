// What reductions and scans compute. Macros: OPERATOR, Value (as loaded), Total (as accumulated).
// An operator lifts each item to a State, combines neighbouring states, and finishes one.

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

struct OfTotals {
    typedef Total State;
    typedef Total Result;
    double number;  // the one setting that an operator may have

    DEVICE State lift(Value x, i64) const { return x; }
    DEVICE Result finish(State state, const i64*) const { return state; }
    DEVICE Result running(State state) const { return state; }
};

struct SUM : OfTotals {
    DEVICE State identity() const { return is_float<Total> ? Total(-0.0) : 0; }  // -0.0 + x is x
    DEVICE State combine(State a, State b) const { return a + b; }
    DEVICE Result finish(State state, const i64*) const { return state + Total(0); }  // as NumPy: never -0.0
};

struct MEAN : SUM {
    DEVICE Result finish(State state, const i64* start) const { return (state + Total(0)) / Total(start[1] - start[0]); }
};

// The mean is kept as its distance from an item, so that a large mean costs no precision.
// `number` is the degrees of freedom that are lost.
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

struct VALID : OfTotals {
    DEVICE State identity() const { return Total(__int_as_float(0x7fc00000)); }
    DEVICE State combine(State a, State b) const { return b == b ? b : a; }
};

template <bool LEAST> struct Position {
    struct State { Value value; i64 item; };
    typedef u64 Result;
    double number;

    DEVICE State identity() const { return {0, -1}; }
    DEVICE State lift(Value x, i64 item) const { return {x, item}; }
    DEVICE State combine(State a, State b) const {  // the first NaN wins, and then the first tie
        const bool better = a.value == a.value && !(LEAST ? b.value >= a.value : b.value <= a.value);
        return a.item < 0 || (b.item >= 0 && better) ? b : a;
    }
    DEVICE Result finish(State state, const i64* start) const { return state.item - *start; }
};
typedef Position<true> ARGMIN;
typedef Position<false> ARGMAX;

// Where a row first holds a value, or its length.
struct FIND {
    typedef i64 State;
    typedef u64 Result;
    union { Value wanted; i64 bits; };

    DEVICE State identity() const { return greatest<i64>(); }
    DEVICE State lift(Value x, i64 item) const { return x == wanted ? item : identity(); }
    DEVICE State combine(State a, State b) const { return min(a, b); }
    DEVICE Result finish(State state, const i64* start) const { return min(state, start[1]) - start[0]; }
};

// Templates, as these two compile only for floats.
template <class T> struct Discounted {
    struct State { T total, decay; };  // what comes before is multiplied by the decay
    typedef T Result;
    double number;

    DEVICE State identity() const { return {T(-0.0), 1}; }
    DEVICE State lift(T x, i64) const { return {x, T(number)}; }
    DEVICE State with_factor(State state, T factor) const { return {state.total, factor}; }
    DEVICE State combine(State a, State b) const {
        // The decay is kept from 0 and inf, which would turn an inf or a 0 into NaN.
        constexpr T LOW = sizeof(T) == 4 ? 1.5e-45 : 5e-324, HIGH = sizeof(T) == 4 ? 3.4e38 : 1.7e308;
        const T decay = a.decay * b.decay;
        return {b.total + b.decay * a.total, a.decay && b.decay && decay == decay ? copysign(clamp(fabs(decay), LOW, HIGH), decay) : decay};
    }
    DEVICE Result finish(State state, const i64*) const { return state.total; }
    DEVICE Result running(State state) const { return state.total; }
};
#define DISCOUNTED Discounted<Total>

template <class T> struct Exponentials {
    struct alignas(2 * sizeof(T)) State { T peak, total; };  // the total of exp(x - peak)
    double number;

    DEVICE State identity() const { return {-infinity<T>(), 0}; }
    DEVICE State lift(T x, i64) const { return {x, 1}; }
    DEVICE State combine(State a, State b) const {
        const T gap = a.peak == b.peak ? 0 : -fabs(a.peak - b.peak);  // equal infinities too
        // The quick exponential is inexact only where the term is too small to count.
        const T scale = is_same<T, float> ? __expf(gap) : exp(gap);
        return b.peak > a.peak ? State{b.peak, fma(a.total, scale, b.total)} : State{a.peak, fma(b.total, scale, a.total)};
    }
};

template <class T> struct LogSumExp : Exponentials<T> {
    typedef T Result;
    DEVICE Result finish(typename Exponentials<T>::State state, const i64*) const { return state.peak + log(state.total); }
};
#define LOGSUMEXP LogSumExp<Total>

// `number` is 1 for log_softmax. The result's total is then its logarithm, and else its inverse.
template <class T> struct Softmax : Exponentials<T> {
    typedef typename Exponentials<T>::State Result;
    DEVICE Result finish(Result state, const i64*) const {
        const T total = state.total + (state.peak - state.peak);  // an infinite peak makes the row NaN
        return {state.peak, this->number ? log(total) : 1 / total};
    }
};
#define SOFTMAX Softmax<Total>

typedef OPERATOR Operator;
typedef Operator::State State;
typedef Operator::Result Result;
