"""Holds the device kernels to their counted budgets. Runs under the simulator, with 132 SMs.

Necessary bytes are every input, offsets included, read once and every output written once. Traffic
counts each launch's distinct sectors; requested bytes count each warp's, as if there were no cache.

Arguments choose operations by name, or the parts "backward", "goals", "growth", "halves" and
"others".
"--record" rewrites budgets.json from what the others count now; do that only for a good reason.
"""

import json
import sys
from itertools import cycle
from math import ceil
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
from gpusim import measure

import ragged
from bench.cases import Case, our_call
from bench.operations import OPERATIONS
from bench.workloads import LARGE
from ragged import primitives
from ragged.primitives.dispatch import launcher, thread
from ragged.torch.gradients import RULES

SCALE, OTHERS_SCALE = 0.05, 0.01
BUSIEST_WARP = 20_000
GROWTH = 1.5  # of the busiest warp, at ten times the size
SLACK = 1.15  # of a recorded budget over its count
RECORDED = Path(__file__).with_name("budgets.json")


class Budget(NamedTuple):
    requested: float  # over necessary bytes
    instructions: float  # per necessary sector
    launches: int
    waits: int
    workloads: tuple = LARGE


BUDGETS = {
    "reverse": Budget(2, 5, 3, 0),
    "concat": Budget(2, 5, 3, 0),
    "shift_left": Budget(2, 5, 3, 0),
    "to_padded": Budget(2, 5, 3, 0),
    "to_padded, time-major": Budget(2, 8, 3, 0),
    "reverse_sequence": Budget(2, 8, 3, 0),
    "take": Budget(2, 5, 3, 1, ("tokens", "frames")),
    "slice": Budget(2, 5, 3, 1, ("tokens", "frames")),
    "sum": Budget(3, 10, 5, 0),
    "cumsum": Budget(3, 10, 5, 0),
    "softmax": Budget(3, 16, 5, 0),
}


class Limits(NamedTuple):
    traffic: float  # over necessary bytes
    instructions: float  # per necessary sector
    launches: int


GOALS = {  # on tokens
    "sum": Limits(1.15, 6, 3),
    "mean": Limits(1.15, 6, 3),
    "max": Limits(1.15, 6, 3),
    "var": Limits(1.3, 14, 3),
    "softmax": Limits(1.15, 12, 3),
    "cumsum(reverse=True)": Limits(1.5, 10, 3),
    "positions": Limits(1.1, 5, 1),
    "a[mask]": Limits(1.4, 14, 4),
    "mask & mask": Limits(1.1, 6, 1),
    "sort": Limits(1.2, 70, 3),
    "topk(4)": Limits(1.5, 60, 5),
}

HALF_COST = 1.3  # float16's or bfloat16's warp instructions for each byte, over float32's
HALVES = {
    "a + a": lambda a: a + a,
    "a * 2": lambda a: a * 2,
    "a + bias": lambda a: a + a.data[0],
    "exp": np.exp,
    "sum": lambda a: a.sum(axis=1),
    "mean": lambda a: a.mean(axis=1),
    "max": lambda a: a.max(axis=1),
    "var": lambda a: a.var(axis=1),
}

JOINS_TILES = ("sum", "softmax", "cumsum(reverse=True)", "a[mask]")

# Each call, and the forward operation whose budget its backward pass has.
BACKWARD = {
    "reverse": (lambda a: a.reverse(), "reverse"),
    "shift_left": (lambda a: a.shift_left(), "shift_left"),
    "to_padded": (lambda a: a.to_padded(), "to_padded"),
    "sum": (lambda a: a.sum(1), "sum"),
    "expand": (lambda a: ragged.expand(a.sum(1), a), "sum"),
    "cumsum": (lambda a: a.cumsum(1), "cumsum"),
    "softmax": (lambda a: a.softmax(axis=1), "softmax"),
}


def prepare(operation, case):
    """The call, and the bytes of its inputs."""
    a = ragged.RaggedArray(case.data, case.offsets).to_device()
    if operation == "to_padded, time-major":
        return lambda: a.to_padded(time_major=True), a.nbytes
    if operation == "reverse_sequence":
        x = ragged.to_device(np.swapaxes(case.padded, 0, 1))
        return lambda: ragged.padded.reverse_sequence(x, a.lod), x.nbytes + case.offsets.nbytes
    if operation == "slice":
        return lambda: a.slice(1, -1), a.nbytes - 2 * case.data[: case.rows].nbytes
    extra = {"concat": a.nbytes, "take": case.shuffle.nbytes}.get(operation, 0)
    return our_call(operation, case, "cuda"), a.nbytes + extra


def written(operation, result):
    new_offsets = operation in ("concat", "take", "slice")
    return (result if new_offsets or isinstance(result, ragged.DeviceArray) else result.data).nbytes


def backward(operation, case):
    """The backward rule of an operation's last primitive, and its necessary bytes."""
    a, calls = ragged.RaggedArray(case.data.astype("f4"), case.offsets).to_device(), []

    class Recorder:
        def launcher(self, primitive, like, elements, options):
            def record(*arguments):
                thread.layer = None
                result = launcher(primitive, like, elements, *options)(*arguments)
                thread.layer = self
                calls.append((RULES.get(primitive), arguments, result))
                return result

            return record

        def checks_later(self, passes, message):
            return False

    thread.layer = Recorder()
    BACKWARD[operation][0](a)
    thread.layer = None
    rule, arguments, out = calls[-1]
    g = out.copy()

    def call():
        return next(iter(rule.gradients(g, out, *arguments).values()))()

    return call, g.nbytes * (1 + ("result" in rule.reads(*arguments))) + a.nbytes


def new_bytes(result, a):
    """The size of a result, without any offsets that it shares with `a`."""
    if isinstance(result, tuple):  # its parts share their offsets
        return new_bytes(result[0], a) + sum(part.data.nbytes for part in result[1:])
    shares = isinstance(result, ragged.RaggedArray) and np.array_equal(result.lod[0], a.lod[0])
    return (result.data if shares else result).nbytes


def counted(operation, case):
    """The cost of a goal's operation or one in bench/operations.py, and that as `Limits`."""
    source = OPERATIONS[operation].data if operation in OPERATIONS else "data"
    data = case.floats if operation == "softmax" else getattr(case, source)
    a = ragged.RaggedArray(data, case.offsets).to_device()
    read = case.offsets.nbytes if operation == "positions" else a.nbytes
    if "mask" in operation:
        # Masks take turns, or the plan for the last one would be used again.
        masks = cycle([a % 2 < 1, a % 2 < 1])
        read = read + len(data) if operation == "a[mask]" else 2 * len(data)
    calls = {
        "sum": lambda a: a.sum(axis=1),
        "softmax": lambda a: a.softmax(axis=1),
        "sort": lambda a: a.sort(),
        "topk(4)": lambda a: a.topk(4),
        "a[mask]": lambda a: a[next(masks)],
        "mask & mask": lambda a: next(masks) & next(masks),
    }
    call = calls.get(operation) or OPERATIONS[operation].ours
    necessary, cost = read + new_bytes(call(a), a), measure(lambda: call(a))
    counts = cost.traffic / necessary, cost.warp_instructions * 32 / necessary, cost.launches
    return cost, Limits(*counts)


def holds(title, cost, counts, limits):
    fits = all(count <= limit for count, limit in zip(counts, limits, strict=True))
    print(
        f"{title:42} {counts.traffic:7.2f} {counts.instructions:13.2f} {cost.busiest_warp:13,} "
        f"{cost.launches:9}{'' if fits else f'  OVER BUDGET {tuple(limits)}'}",
        flush=True,
    )
    return fits


def check_goals():
    """The launches are counted at full size too, as more tiles can take more passes."""
    case, full = Case("tokens", SCALE), Case("tokens")
    for operation, goal in GOALS.items():
        if chosen("goals", operation):
            yield holds(f"tokens {operation}", *counted(operation, case), goal)
            if operation in JOINS_TILES:
                yield holds(f"tokens {operation}, full size", *counted(operation, full), goal)


def check_growth():
    """No block's work grows with the data, whether rows are short or one is most of it."""
    for name, operations in ("tokens", GOALS), ("skewed", ("sum", "softmax", "positions")):
        cases = Case(name, SCALE / 2), Case(name, 5 * SCALE)
        for operation in operations:
            small, large = (counted(operation, case)[0].busiest_warp for case in cases)
            fits = large <= GROWTH * small
            print(
                f"{name} {operation}: the busiest warp does {large / small:.2f} times as much "
                f"at ten times the size{'' if fits else '  OVER BUDGET'}",
                flush=True,
            )
            yield fits


def check_halves():
    """On the lengths of tokens, with items that are 256 wide."""
    offsets = Case("tokens", 0.001).offsets
    data = np.random.default_rng(0).standard_normal((offsets[-1], 256), "f4")
    dtypes = np.float32, np.float16, ml_dtypes.bfloat16
    arrays = [ragged.RaggedArray(data.astype(dtype), offsets).to_device() for dtype in dtypes]

    def per_sector(call, a):
        return measure(lambda: call(a)).warp_instructions * 32 / (a.nbytes + new_bytes(call(a), a))

    for operation, call in HALVES.items():
        if chosen("halves", operation):
            single, half, bfloat = (per_sector(call, a) for a in arrays)
            fits = max(half, bfloat) <= HALF_COST * single
            print(
                f"256 wide {operation}: instructions are {single:.2f} for float32, {half:.2f} for "
                f"float16 and {bfloat:.2f} for bfloat16{'' if fits else '  OVER BUDGET'}",
                flush=True,
            )
            yield fits


def check_bincount():
    """An addition in global memory for each key would request four times the necessary bytes."""
    keys = ragged.to_device(np.random.default_rng(0).integers(0, 256, 200_000))
    budget = Budget(1.2, 4, 2, 0)
    return within("256 bins", lambda: primitives.bincount(keys, None, 256), keys.nbytes, budget)


def check_others():
    budgets, record = json.loads(RECORDED.read_text()), "--record" in sys.argv
    needs = {name: operation.needs for name, operation in OPERATIONS.items()}
    needs |= dict.fromkeys(("sum", "softmax"), "")
    needs |= dict.fromkeys(("sort", "a[mask]", "mask & mask"), "scalars")
    for name in LARGE:
        case = Case(name, OTHERS_SCALE)
        suits = {"": True, "scalars": case.data.ndim == 1, "integers": case.data.dtype.kind == "i"}
        for operation, need in needs.items():
            if suits[need] and chosen("others", operation):
                title, (cost, counts) = f"{name} {operation}", counted(operation, case)
                if record:
                    budgets[title] = [
                        *(ceil(100 * SLACK * x) / 100 for x in counts[:2]),
                        cost.launches,
                    ]
                yield holds(title, cost, counts, budgets.get(title, (0, 0, 0)))
    if record:
        lines = [f"  {json.dumps(title)}: {limits}" for title, limits in budgets.items()]
        RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def chosen(*names):
    wanted = set(sys.argv[1:]) - {"--record"}
    return not wanted or bool(wanted & set(names))


def within(title, call, necessary, budget):
    cost = measure(call)
    requested, instructions = cost.requested / necessary, cost.warp_instructions * 32 / necessary
    counts = (requested, instructions, cost.launches, cost.syncs)
    fits = all(count <= limit for count, limit in zip(counts, budget[:4], strict=True))
    fits = fits and 0 < cost.busiest_warp < BUSIEST_WARP and not cost.allocations
    print(
        f"{title:32} {requested:9.2f} {instructions:13.2f} {cost.busiest_warp:13,} "
        f"{cost.launches:9} {cost.syncs:6} {cost.allocations:12}{'' if fits else '  OVER BUDGET'}",
        flush=True,
    )
    return fits


def main():
    print(f"{'':32} requested  instructions  busiest warp  launches  waits  allocations")
    failures = 0
    for name in LARGE:
        case = Case(name, SCALE)
        for operation, budget in BUDGETS.items():
            if name not in budget.workloads or not case.has(operation):
                continue
            if not chosen(operation.split(",")[0]):
                continue
            call, read = prepare(operation, case)
            failures += not within(
                f"{name} {operation}", call, read + written(operation, call()), budget
            )
        for operation, (_, like) in BACKWARD.items():
            if case.has(like) and chosen("backward"):
                call, necessary = backward(operation, case)
                call()
                failures += not within(
                    f"{name} {operation}, backward", call, necessary, BUDGETS[like]
                )
    failures += chosen("bincount") and not check_bincount()
    print(f"\n{'':42} traffic  instructions  busiest warp  launches")
    results = [*check_goals(), *check_others(), *(check_growth() if chosen("growth") else ())]
    failures += [*results, *check_halves()].count(False)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
