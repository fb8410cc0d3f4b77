"""Holds the device kernels to their counted budgets. Runs under the simulator, with 132 SMs.

Necessary bytes are every input, offsets included, read once and every output written once.
"""

import sys
from typing import NamedTuple

import numpy as np
from gpusim import measure

import ragged
from bench.cases import Case, our_call
from bench.workloads import LARGE
from ragged.primitives.place import thread
from ragged.torch.gradients import RULES

SCALE = 0.05
BUSIEST_WARP = 20_000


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
        def run(self, runner, primitive, device, elements, *arguments):
            thread.layer = None
            result = runner(primitive, device, elements, *arguments)
            thread.layer = self
            calls.append((RULES.get(primitive), arguments, result))
            return result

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
            if sys.argv[1:] and operation.split(",")[0] not in sys.argv[1:]:
                continue
            call, read = prepare(operation, case)
            failures += not within(
                f"{name} {operation}", call, read + written(operation, call()), budget
            )
        for operation, (_, like) in BACKWARD.items():
            if case.has(like) and (not sys.argv[1:] or "backward" in sys.argv[1:]):
                call, necessary = backward(operation, case)
                call()
                failures += not within(
                    f"{name} {operation}, backward", call, necessary, BUDGETS[like]
                )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
