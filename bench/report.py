"""Results as Markdown, for the terminal and the docs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from . import goals
from .peers import BY_HAND, LOOPS
from .small import FROM_LISTS
from .startup import BACK_ENDS
from .timing import duration
from .workloads import LARGE


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    cells = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def _megabytes(size: float) -> str:
    return f"{size / 1e6:,.1f} MB"


def _machine(results: dict[str, Any]) -> str:
    machine = results["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return (
        f"Measured on {results['date']} on {machine['cpu']} ({machine['cores']} cores, "
        f"{machine['system']}), with {machine['threads']} threads for every library. {versions}."
    )


def _goals(listed: Iterable[goals.Goal]) -> str:
    rows = []
    for goal in (goal for goal in listed if goal.values):
        misses = goal.misses
        named = ", ".join(f"{case} {x:.3g}" for case, x in misses.items())
        missed = f"missed in {len(misses)} of {len(goal.values)} cases"
        if len(misses) <= 4:
            missed = f"missed: {named}" if len(goal.values) > 1 else "missed"
        rows.append(
            (
                goal.text,
                f"{'≥' if goal.at_least else '≤'} {goal.limit}",
                f"{goal.worst:.2f}",
                missed if misses else "met",
            )
        )
    return "### Goals\n\n" + _table(("Goal", "Limit", "Worst case", "Outcome"), rows)


def _rival(entry: dict[str, Any]) -> tuple[str, str]:
    peer = goals.best_peer(entry)
    return (
        (f"{duration(peer[0])} {peer[1]}", f"{goals.speedup(entry):.2f}") if peer else ("none", "")
    )


def _peer_notes(results: dict[str, Any]) -> list[str]:
    missing = [f"{name} was missing ({why})." for name, why in results["missing"].items()]
    failed = [
        f"{name}, {entry['workload']} {entry['operation']}"
        for entry in results["entries"]
        for name, outcome in entry["peers"].items()
        if isinstance(outcome, str)
    ]
    return missing + (
        [f"Left out for an error or a wrong answer: {'; '.join(failed)}."] if failed else []
    )


def _startup(times: dict[str, dict[str, float]]) -> list[str]:
    rows = [
        (name, duration(cold), duration(times["warm"][name]))
        for name, cold in times["cold"].items()
    ]
    return [
        "### First calls",
        "In one new process, in this order, on a tenth of tokens, and on the host with Numba "
        "forced. The first call also pays for the imports.",
        _table(("Operation", "Empty cache", "Later runs"), rows),
    ]


def _contest(results: dict[str, Any]) -> list[str]:
    def near_the_limit(e: dict[str, Any]) -> tuple[str, str]:
        output = e["output_bytes"]
        return f"{goals.floors(e):.1f}", f"{e['peak_bytes'] / output:.1f}" if output else ""

    entries, parts = results["entries"], []
    if unfinished := ", ".join(results["unfinished"]):
        parts.append(f"**The run is unfinished.** Not measured: {unfinished}.")
    large = [e for e in entries if e["workload"] in LARGE and goals.speedup(e)]
    if losses := sorted((e for e in large if goals.speedup(e) < 1), key=goals.speedup):
        named = "; ".join(f"`{e['operation']}` on {e['workload']}" for e in losses[:10])
        parts.append(
            f"A peer is quicker in {len(losses)} of {len(large)} large cases. The worst: {named}."
        )
    for workload in LARGE:
        rows = [
            (f"`{e['operation']}`", duration(e["ours"]), *_rival(e), *near_the_limit(e))
            for e in entries
            if e["workload"] == workload
        ]
        if rows:
            header = (
                "Operation",
                "ragged",
                "Best peer",
                "Speed-up",
                "Time ÷ floor",
                "Peak ÷ output",
            )
            parts += [f"### {workload.capitalize()}", _table(header, rows)]
    return parts + _peer_notes(results)


def host(results: dict[str, Any]) -> list[str]:
    rows = [
        (e["workload"], f"`{e['operation']}`", *_our_forms(e),
         *(duration(e["peers"][name]) for name in LOOPS))
        for e in results["entries"]
    ]  # fmt: skip
    loops = _table(("Workload", "Operation", "The method", "`map_rows`", *LOOPS), rows)
    outcomes = _goals(goals.host(results["entries"]))
    return [*_contest(results), "### Beside a loop of your own", loops, outcomes]


def _our_forms(entry: dict[str, Any]) -> tuple[str, str]:
    return duration(entry["ours"]), duration(entry["map_rows"]) if "map_rows" in entry else ""


def pool(results: dict[str, Any]) -> list[str]:
    rows = [(e["workload"], f"{e['usual']:.1f}", f"{e['kept']:.1f}") for e in results["entries"]]
    return [_table(("Workload", "As NumPy usually runs", "When NumPy keeps its pages"), rows)]


def small(results: dict[str, Any]) -> list[str]:
    rows = [
        (e["operation"] if e["operation"] == FROM_LISTS else f"`{e['operation']}`",
         duration(e["first"]), duration(e["ours"]), duration(e["peers"][BY_HAND]),
         f"{goals.speedup(e):.2f}")
        for e in results["entries"]
    ]  # fmt: skip
    header = ("Operation", "First call", "In a loop", BY_HAND, "Speed-up")
    return [_table(header, rows), _goals(goals.small(results["entries"]))]


def growth(results: dict[str, Any]) -> list[str]:
    times: dict[str, dict[str, str]] = {}
    for e in results["entries"]:
        times.setdefault(e["operation"], {})[e["workload"]] = f"{goals.growth(e, 'cached'):.1f}"
    rows = [(name, *(each.get(w, "") for w in LARGE)) for name, each in times.items()]
    return [_table(("Operation", *LARGE), rows), _goals(goals.tenfold(results["entries"]))]


def starting(results: dict[str, Any]) -> list[str]:
    rows = [
        (script["name"], script["rounds"], cache, *(duration(script[cache][b]) for b in BACK_ENDS))
        for script in results["scripts"]
        for cache in ("empty", "full")
    ]
    return [
        _table(("Script", "Rounds", "Cache", "By default", "Forced NumPy", "Forced Numba"), rows),
        *_startup(results["first_calls"]),
        _goals(goals.starting(results)),
    ]


def device(results: dict[str, Any]) -> list[str]:
    def events(times: dict[str, Any]) -> str:
        return duration(times["events"]) + " †" * times["starved"]

    rows = [
        (e["workload"], e["operation"], events(e["ours"]), events(e["copy"]),
         duration(e["ours"]["host"]), duration(e["ours"]["wall"]), *_rival(e))
        for e in results["entries"]
    ]  # fmt: skip
    header = ("Workload", "Operation", "GPU", "Copy", "Host", "Wall", "Best peer", "Speed-up")
    unfinished = ", ".join(results["unfinished"])
    return [
        f"The GPU is {results['gpu']}.",
        *([f"**The run is unfinished.** Not measured: {unfinished}."] if unfinished else []),
        _table(header, rows),
        "*GPU* and *Copy* are the GPU's time for one of many queued calls. † marks those that "
        "include the host's time, because the GPU waited for it. *Host* lasts until one call "
        "returns, and *Wall* until the GPU is idle. Peers are timed and compared as *Wall*.",
        *_peer_notes(results),
        *(_startup(results["startup"]) if "startup" in results else []),
        _goals(goals.device(results["entries"])),
    ]


def operations(results: dict[str, Any]) -> list[str]:
    tables = _contest(results)
    for place, times in results.get("times", {}).items():
        names = dict.fromkeys(name for each in times.values() for name in each)
        rows = [
            (name, *(duration(each[name]) if name in each else "" for each in times.values()))
            for name in names
        ]
        tables += [f"### On {place}", _table(("Operation", *times), rows)]
    return [*tables, _goals(goals.operations(results["entries"], results.get("sort")))]


def datasets(results: dict[str, Any]) -> list[str]:
    def beside(name: str, where: dict[str, Any], key: str) -> str:
        return f"{name}: {duration(where[key]) if key in where else 'missing'}"

    lists, packing = results["lists"], results["packing"]
    rows = [
        (
            f"`ragged.array` of {lists['rows']:,} lists",
            duration(lists["array"]),
            beside("Awkward", lists, "awkward_array"),
        ),
        (
            "`tolist` of the same",
            duration(lists["tolist"]),
            beside("Awkward", lists, "awkward_tolist"),
        ),
        (
            f"`pack` of {packing['rows']:,} token lengths into 4,096",
            duration(packing["pack"]),
            beside("stable argsort", packing, "argsort"),
        ),
    ]
    if "trl" in packing:
        theirs = f"{beside('TRL', packing, 'trl')}, {packing['trl_fill']:.2%} full"
        rows.append(("The same, and moving the tokens", duration(packing["pack_and_take"]), theirs))
    if mapped := results.get("mapped"):
        rows += [
            (
                f"Read from disk to map a file of {_megabytes(mapped['file'])}",
                _megabytes(mapped["read_opening"]),
                f"its offsets: {_megabytes(mapped['offsets'])}",
            ),
            (
                "Read from disk to take 256 random rows",
                _megabytes(mapped["read_taking"]),
                f"those rows: {_megabytes(mapped['rows'])}, in whole pages",
            ),
        ]
    rows += [
        (
            f"Peak process memory of `iter_parquet` over {each['rows']:,} rows",
            _megabytes(each["peak"]),
            f"the file: {_megabytes(each['file'])}",
        )
        for each in results.get("parquet", [])
    ]
    return [_table(("Job", "ragged", "Beside"), rows), _goals(goals.datasets(results))]


def tables(results: dict[str, Any]) -> list[str]:
    entries, peers = results["entries"], ("Polars", "Awkward", *LOOPS)
    rows = [
        (e["operation"], *_our_forms(e),
         *(duration(e["peers"][name]) if name in e["peers"] else "" for name in peers))
        for e in entries
    ]  # fmt: skip
    header = ("Job", "ragged, chained", "`map_rows`", *peers)
    return [_table(header, rows), _goals(goals.tables(entries))]


def training(results: dict[str, Any]) -> list[str]:
    entries = results["entries"]
    peers = list(dict.fromkeys(name for e in entries for name in e["peers"]))

    def cell(outcome: float | str | None) -> str:
        return "" if outcome is None else "fails" if isinstance(outcome, str) else duration(outcome)

    rows = [
        (e["operation"], f"{e['rows']:,}", f"{e['items']:,}",
         duration(e["first"]) if "first" in e else "", duration(e["ours"]),
         *(cell(e["peers"].get(name)) for name in peers), _rival(e)[1])
        for e in entries
    ]  # fmt: skip
    return [
        _table(("Job", "Rows", "Items", "First call", "ragged", *peers, "Speed-up"), rows),
        "Forwards plus backwards, without the RNN's or the language model's own layers. Each peer "
        "has its inputs, masks and row numbers ready, and a blank means that it has no such "
        "operation.",
        *_peer_notes(results),
        _goals(goals.training(entries)),
    ]


def models(results: dict[str, Any]) -> list[str]:
    entries = results["entries"]
    peers = list(dict.fromkeys(name for e in entries for name in e["peers"]))
    rows = [
        (e["operation"], f"{e['share']:.0%}", duration(e["ours"]),
         *(duration(e["peers"][name]) if name in e["peers"] else "" for name in peers),
         f"{e['peers']['padded'] / e['ours']:.1f}",
         *(f"{size / 2**20:,.0f}" for size in e["peaks"].values()))
        for e in entries
    ]  # fmt: skip
    titles = [name if "_" in name else name.capitalize() for name in peers]
    last = ("Speed-up over padding", "Peak MiB", "Peak MiB, padded")
    return [_table(("Step", "Full", "ragged", *titles, *last), rows), _goals(goals.models(entries))]


def pipelines(results: dict[str, Any]) -> list[str]:
    def row(e: dict[str, Any]) -> tuple[str, ...]:
        peers = sorted(e["peers"].items(), key=lambda peer: peer[1])
        speedup, goal = goals.speedup(e), e["goal"]
        outcome = "" if goal is None else f"≥ {goal:g}: {'met' if speedup >= goal else 'missed'}"
        theirs = "; ".join(f"{name} {duration(time)}" for name, time in peers)
        return e["operation"], duration(e["ours"]), theirs, f"{speedup:.2f}", outcome

    titles = ("Step", "ragged", "Peers", "Speed-up over the best", "Goal")
    return [_table(titles, [row(e) for e in results["entries"]])]


def headline(folder: Path) -> str:
    """One figure for each kind of work, from whichever results the folder has."""

    def saved(section: str, key: str = "entries") -> list[dict[str, Any]]:
        path = folder / f"{section}.json"
        return json.loads(path.read_text()).get(key, []) if path.exists() else []

    def speedups(entries: list[dict[str, Any]], name: str) -> list[tuple[float, str]]:
        return [
            (goals.speedup(e), f"{name.format(**e)}, against {peer[1]}")
            for e in entries
            if (peer := goals.best_peer(e))
        ]

    def steps(size: str) -> list[dict[str, Any]]:
        return [e for e in saved("training") if e["workload"] == size]

    large = saved("host") + saved("operations")
    batches = [e for e in saved("small") if e["operation"] != FROM_LISTS]
    starts = [
        (s["empty"]["numpy"] / s["empty"][""], f"{s['name']} × {s['rounds']}")
        for s in saved("starting", "scripts")
    ]
    kinds = {
        "Single operations, large workloads": speedups(large, "`{operation}` on {workload}"),
        "Single operations, only batches of 32 rows": speedups(batches, "`{operation}`"),
        "Whole jobs as chained operations, over libraries": speedups(
            [*map(goals.among_libraries, saved("tables"))], "{operation}"
        ),
        "Whole jobs in our quicker form, over Numba loops too": speedups(
            [*map(goals.in_our_best_form, saved("tables"))], "{operation}"
        ),
        "Training steps, realistic size": speedups(steps("realistic"), "{operation}"),
        "Training steps, 32 rows": speedups(steps("small"), "{operation}"),
        "A cold start, against ragged on NumPy alone": starts,
    }
    rows = [
        (kind, len(cases), f"{geometric_mean(x for x, _ in cases):.2f}",
         "{:.2f}: {}".format(*min(cases)))
        for kind, cases in kinds.items() if cases
    ]  # fmt: skip
    return (
        _table(("Speed-up over the best peer", "Cases", "Geometric mean", "Worst case"), rows)
        + "\n"
    )


# For each of the README's jobs: its title there; the section, workload and start of the name of its
# entry; and the peers that it is compared with, or no names for all of them.
_HIGHLIGHTS = (
    ("Embed 64 sentences with MiniLM", "models", "models", "MiniLM", ["padded"]),
    ("Fine-tune distilgpt2 on 8 texts", "models", "models", "distilgpt2", ["padded"]),
    ("Train a transformer layer on 16 sequences", "models", "models", "Transformer", ["padded"]),
    ("Train a speech model (BiLSTM and CTC)", "models", "models", "Convolution", ["padded"]),
    ("Pad 65,536 token sequences", "host", "tokens", "to_padded", []),
    ("Cut a million events into sessions", "tables", "tables", "Sessions", ["Polars"]),
    ("Count each user's events in the last 7 days", "pipelines", "pipelines", "7-day", []),
    ("Closest pairs of particles, with `map_rows`", "tables", "tables", "Closest", [LOOPS[0]]),
    ("The same, as a chain of array operations", "tables", "tables", "Closest", [LOOPS[0]]),
    ("Read 12 million tokens from Parquet", "pipelines", "pipelines", "Read", []),
    ("Turn 32 Python lists into a padded batch", "small", "batch", FROM_LISTS, []),
    ("Sum each of 32 rows, with the backward pass", "training", "call", "sum", []),
)
_PLAIN_NAMES = {
    "padded": "the same model, padded",
    "index_add": "PyTorch's `index_add`",
    LOOPS[0]: "a Numba loop on one thread",
    LOOPS[1]: "a Numba loop on all threads",
}


def highlights(folder: Path) -> str:
    """The README's table of jobs, from the results in a folder that has every section."""
    rows = []
    for title, section, workload, start, peers in _HIGHLIGHTS:
        entries = json.loads((folder / f"{section}.json").read_text())["entries"]
        e = next(
            x for x in entries if x["workload"] == workload and x["operation"].startswith(start)
        )
        e["peers"] = {name: e["peers"][name] for name in peers or e["peers"]}
        ours, (theirs, peer) = e["map_rows" if "map_rows" in title else "ours"], goals.best_peer(e)
        factor = round(max(ours, theirs) / min(ours, theirs), 1)
        verdict = f"{factor}× faster" if ours < theirs else f"**{factor}× slower**"
        verdict = "as fast" if factor == 1 else verdict
        rows.append((title, duration(ours), _PLAIN_NAMES.get(peer, peer), verdict))
    return _table(("Job", "ragged takes", "Compared with", "ragged is"), rows) + "\n"


def markdown(section: str, results: dict[str, Any]) -> str:
    sections = {
        "small": small,
        "host": host,
        "device": device,
        "operations": operations,
        "pool": pool,
        "datasets": datasets,
        "tables": tables,
        "pipelines": pipelines,
        "training": training,
        "models": models,
        "starting": starting,
        "growth": growth,
    }
    parts = sections[section](results)
    return "\n\n".join([_machine(results), *parts]) + "\n"


if __name__ == "__main__":
    print(highlights(Path("bench/results")), end="")
