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
            necessary = read + written(operation, call())
            cost = measure(call)
            requested, instructions = (
                cost.requested / necessary,
                cost.warp_instructions * 32 / necessary,
            )
            counts = (requested, instructions, cost.launches, cost.syncs)
            within = all(count <= limit for count, limit in zip(counts, budget[:4], strict=True))
            within = within and 0 < cost.busiest_warp < BUSIEST_WARP and not cost.allocations
            failures += not within
            print(
                f"{name:7} {operation:24} {requested:9.2f} {instructions:13.2f} "
                f"{cost.busiest_warp:13,} {cost.launches:9} {cost.syncs:6} {cost.allocations:12}"
                f"{'' if within else '  OVER BUDGET'}",
                flush=True,
            )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
