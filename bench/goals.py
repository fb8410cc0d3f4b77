"""The speed goals, and whether a run met them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

from .peers import ALL_THREADS, LOOPS, ONE_THREAD
from .small import FROM_LISTS
from .startup import CORE
from .workloads import LARGE

MOVES = ("reverse", "concat", "shift_left", "to_padded", "from_padded")
LONG_ROWS = ("tokens", "frames", "skewed")
# One or two passes over the data; then those that also need an exponential.
PASSES = (
    "a[a > middle]", "where", "positions", "windows(2)", "var", "std", "argmin", "argmax", "any",
    "all", "cumsum(reverse=True)", "cumsum(discount=0.5)", "cumsum(discount=(a > middle) / 2)",
    "unique_consecutive", "(a % 8).bincount(8)", "rolling(8, sum)", "fill_forward", "fill_backward",
    "a[index]", "take_along_axis(index)",
)  # fmt: skip
EXPONENTIALS = ("softmax", "log_softmax", "logsumexp")
Entry = dict[str, Any]


class Goal(NamedTuple):
    text: str
    limit: float
    at_least: bool
    values: dict[str, float]  # by case

    @property
    def misses(self) -> dict[str, float]:
        sign = 1 if self.at_least else -1
        return {case: x for case, x in self.values.items() if sign * x < sign * self.limit}

    @property
    def worst(self) -> float:
        return (min if self.at_least else max)(self.values.values())


def best_peer(entry: Entry) -> tuple[float, str] | None:
    return min(
        ((t, name) for name, t in entry["peers"].items() if not isinstance(t, str)), default=None
    )


def speedup(entry: Entry) -> float | None:
    peer, ours = best_peer(entry), entry["ours"]
    return peer[0] / (ours["wall"] if isinstance(ours, dict) else ours) if peer else None


def among_libraries(entry: Entry) -> Entry:
    """The entry without the Numba loops."""
    return entry | {"peers": {name: t for name, t in entry["peers"].items() if name not in LOOPS}}


def in_our_best_form(entry: Entry) -> Entry:
    """The entry with the quicker of our chained operations and our ``map_rows``."""
    return entry | {"ours": min(entry["ours"], entry.get("map_rows", entry["ours"]))}


def growth(entry: Entry, field: str) -> float:
    """Scaled to exactly ten times the data, as random lengths are not."""
    small, large = entry[field]
    return large / small * 10 / entry["growth"]


def _each(
    entries: list[Entry], value: Any, workloads: Any, operations: Any = None
) -> dict[str, float]:
    chosen = [
        e
        for e in entries
        if e["workload"] in workloads and e["operation"] in (operations or [e["operation"]])
    ]
    return {f"{e['workload']} {e['operation']}": x for e in chosen if (x := value(e)) is not None}


def floors(entry: Entry) -> float | None:
    return entry["ours"] / entry["floor"] if entry["floor"] else None


def _near_the_floor(
    entries: list[Entry], name: str, operations: Any, limit: float
) -> Iterator[Goal]:
    text = f"Time over the floor: {name}"
    yield Goal(text, limit, False, _each(entries, floors, LONG_ROWS, operations))
    yield Goal(f"{text}, events", 2 * limit, False, _each(entries, floors, ["events"], operations))


def _ahead(entries: list[Entry]) -> Goal:
    text = "Speed-up over the best peer, each large case"
    return Goal(text, 0.8, True, _each(entries, speedup, LARGE))


def host(entries: list[Entry]) -> Iterator[Goal]:
    yield _ahead(entries)
    yield from _near_the_floor(entries, "moving data", MOVES, 2)
    yield from _near_the_floor(entries, "take, sum and cumsum", ["take", "sum", "cumsum"], 3)
    yield from _near_the_floor(entries, "softmax", EXPONENTIALS, 6)


def small(entries: list[Entry]) -> Iterator[Goal]:
    speedups = _each(entries, speedup, ["batch"])
    from_lists = {"": speedups.pop(f"batch {FROM_LISTS}")}
    mean = {"": geometric_mean(speedups.values())}
    yield Goal("Speed-up over NumPy by hand, geometric mean of single calls", 1.2, True, mean)
    yield Goal("Speed-up over NumPy by hand, from lists to a padded batch", 0.8, True, from_lists)


def operations(entries: list[Entry], sort: float | None) -> Iterator[Goal]:
    """`sort` is the time to sort tokens."""

    def memory(e: Entry) -> float:
        return max(0, e["peak_bytes"] - 32 * e["rows"] - 2**16) / e["output_bytes"]

    def sorts(e: Entry) -> float | None:
        return e["ours"] / sort if sort else None

    yield _ahead(entries)
    yield from _near_the_floor(entries, "one or two passes", PASSES, 3)
    yield from _near_the_floor(entries, "with an exponential", EXPONENTIALS, 6)
    text = "Their peak memory, less 32 bytes a row and 64 KiB, over their output"
    yield Goal(text, 1.5, False, _each(entries, memory, LARGE, PASSES + EXPONENTIALS))
    selections = ["topk(4)", "median", "quantile(0.9)"]
    text = "Time over a sort's: topk and quantiles, tokens"
    yield Goal(text, 0.5, False, _each(entries, sorts, ["tokens"], selections))


def tenfold(entries: list[Entry]) -> Iterator[Goal]:
    for text, field in (
        ("Time for ten times the data", "cached"),
        ("The same, from empty CPU caches", "uncached"),
        ("Peak memory for ten times the data", "peak_bytes"),
    ):
        yield Goal(text, 12, False, _each(entries, partial(growth, field=field), LARGE))


def device(entries: list[Entry]) -> Iterator[Goal]:
    def share(e: Entry) -> float | None:
        # A copy's time that includes the host's would flatter us.
        return None if e["copy"]["starved"] else e["copy"]["events"] / e["ours"]["events"]

    yield Goal(
        "Share of a copy's bandwidth: moving data",
        0.8,
        True,
        _each(entries, share, LONG_ROWS, [*MOVES, "take"]),
    )
    yield Goal(
        "Share of a copy's bandwidth: moving data, events",
        0.5,
        True,
        _each(entries, share, ["events"], [*MOVES, "take"]),
    )
    yield Goal(
        "Share of a copy's bandwidth: sum and cumsum",
        0.6,
        True,
        _each(entries, share, LARGE, ["sum", "cumsum"]),
    )
    yield Goal("Speed-up over PyTorch and CuPy", 1, True, _each(entries, speedup, LARGE))
    yield Goal(
        "µs of host time on the small batch",
        25,
        False,
        _each(entries, lambda e: e["ours"]["host"] * 1e6, ["batch"]),
    )


def starting(results: dict[str, Any]) -> Iterator[Goal]:
    ratios = {
        f"{script['name']} × {script['rounds']}, {cache}": (times[""] - 0.05)
        / min(times["numpy"], times["numba"])
        for script in results["scripts"]
        for cache in ("empty", "full")
        for times in [script[cache]]
    }
    yield Goal("A script's time, less 50 ms, over the better forced one's", 2.5, False, ratios)
    cold = results["first_calls"]["cold"]
    yield Goal("Seconds that one call compiles", 2, False, cold)
    yield Goal("Seconds for the five core methods", 4, False, {"": sum(map(cold.get, CORE))})
    workers = {size: 1e3 * time for size, time in results["workers"].items() if time is not None}
    yield Goal("ms for a forked worker's first batch, of up to 4,096 rows", 100, False, workers)


def datasets(results: dict[str, Any]) -> Iterator[Goal]:
    lists, packing = results["lists"], results["packing"]
    ratios = {
        name: lists[f"awkward_{name}"] / lists[name]
        for name in ("array", "tolist")
        if f"awkward_{name}" in lists
    }
    yield Goal("Speed-up over Awkward, to and from lists", 1, True, ratios)
    yield Goal(
        "Time of pack over a stable argsort's",
        5,
        False,
        {"pack": packing["pack"] / packing["argsort"]},
    )
    yield Goal("Per cent of the packs filled", 99, True, {"pack": 100 * packing["fill"]})


def tables(entries: list[Entry]) -> Iterator[Goal]:
    best = {e["operation"]: in_our_best_form(e) for e in entries}
    yield Goal(
        "Chained operations: speed-up over the best library", 3, True,
        {e["operation"]: speedup(among_libraries(e)) for e in entries},
    )  # fmt: skip
    for peer in (ONE_THREAD, ALL_THREADS):
        speedups = {name: e["peers"][peer] / e["ours"] for name, e in best.items()}
        yield Goal(f"The quicker of our two forms: speed-up over the {peer}", 1, True, speedups)


def training(entries: list[Entry]) -> Iterator[Goal]:
    if speedups := _each(entries, speedup, ["realistic"]):
        yield Goal(
            "Speed-up over the best peer, geometric mean, realistic size",
            2,
            True,
            {"all": geometric_mean(speedups.values())},
        )
    yield Goal("Speed-up over the best peer, each job of realistic size", 2, True, speedups)
    yield Goal(
        "Speed-up over the best peer, 32 rows", 0.8, True, _each(entries, speedup, ["small"])
    )
    text = "Speed-up over index_add by hand, one call on 32 rows"
    yield Goal(text, 0.9, True, _each(entries, speedup, ["call"]))


def models(entries: list[Entry]) -> Iterator[Goal]:
    def of(*words: str) -> dict[str, Entry]:
        return {e["operation"]: e for e in entries if any(w in e["operation"] for w in words)}

    yield Goal(
        "Transformers: speed-up over padding, as a share of what skipping it allows", 0.8, True,
        {name: e["peers"]["padded"] / e["ours"] * e["share"]
         for name, e in of("Transformer", "MiniLM", "distilgpt2").items()},
    )  # fmt: skip
    yield Goal(
        "Attention, and a matrix for each row: time over the best peer's", 1.15, False,
        {name: 1 / speedup(e) for name, e in of("Attention", "matrix").items()},
    )  # fmt: skip
    yield Goal(
        "Speech, HSTU and experts: speed-up over padding and jagged tensors", 1, True,
        {name: min(t for peer, t in e["peers"].items() if peer in ("padded", "jagged")) / e["ours"]
         for name, e in of("CTC", "HSTU", "experts").items()},
    )  # fmt: skip
