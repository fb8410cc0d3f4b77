"""``python -m ragged``: the five core methods, one real job, and a check of the GPU.

It needs only NumPy. With Numba, the job runs on the compiled kernels.
"""

from __future__ import annotations

import sys
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

import ragged

METHODS: dict[str, Callable[[ragged.RaggedArray], Any]] = {
    "a.reverse()": lambda a: a.reverse(),
    "a.concat(a)": lambda a: a.concat(a),
    "a.to_padded()": lambda a: a.to_padded(),
    "a.shift_left()": lambda a: a.shift_left(),
    "a.last_valid()": lambda a: a.last_valid(),
}
CLICKS, USERS, PRODUCTS = 1_000_000, 50_000, 10_000
HISTORY = 32  # clicks of each user that the model sees
NO_LABEL = -100  # PyTorch's cross-entropy loss skips this label

Batch = tuple[np.ndarray, np.ndarray]


def batch_with_ragged(user: np.ndarray, second: np.ndarray, product: np.ndarray) -> Batch:
    """Each user's latest products, oldest first, and as labels the product clicked next."""
    _, plan = ragged.group_by(user, order_by=second)
    history = ragged.take(product, plan).tail(HISTORY)
    labels = history.shift_left(fill=NO_LABEL)
    return _on_host(history.to_padded(HISTORY)), _on_host(labels.to_padded(HISTORY, fill=NO_LABEL))


def batch_with_loops(user: np.ndarray, second: np.ndarray, product: np.ndarray) -> Batch:
    """The same batch, made with Python's lists."""
    order, histories = second.argsort(kind="stable"), defaultdict(list)
    for who, what in zip(user[order].tolist(), product[order].tolist(), strict=True):
        histories[who].append(what)
    inputs = np.zeros((len(histories), HISTORY), product.dtype)
    labels = np.full_like(inputs, NO_LABEL)
    for row, who in enumerate(sorted(histories)):
        latest = histories[who][-HISTORY:]
        inputs[row, : len(latest)], labels[row, : len(latest) - 1] = latest, latest[1:]
    return inputs, labels


def _on_host(result: Any) -> np.ndarray:
    flat = result.data if isinstance(result, ragged.RaggedArray) else result
    return flat if isinstance(flat, np.ndarray) else flat.to_host()


def _best_time(job: Callable[..., Batch], log: list[np.ndarray]) -> tuple[float, Batch]:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        batch = job(*log)
        times.append(time.perf_counter() - start)
    return min(times), batch


def show_the_job() -> bool:
    """Run the job both ways, and return whether they gave the same batch."""
    print(f"\nA real job: turn a log of {CLICKS:,} random clicks into a batch for a recommender.")
    print(f"Each row has one user's last {HISTORY} products, and each label is the next product.")
    rng = np.random.default_rng(0)
    activity = rng.lognormal(0, 1, USERS)
    log = [
        rng.choice(USERS, CLICKS, p=activity / activity.sum()),
        rng.integers(0, 30 * 24 * 3600, CLICKS),
        rng.integers(1, PRODUCTS, CLICKS, np.int32),
    ]
    backend = ragged.host_backend()
    hint = " (the 'fast' extra adds Numba)" if backend == "numpy" else ""
    print(f"Host back end: {backend}{hint}, {ragged.get_num_threads()} threads")
    if backend == "numba":
        print("Loading the kernels. The first run compiles them, which takes some seconds.")
        ragged.warm_up(run=lambda: batch_with_ragged(*log))
    (ours, batch), (theirs, wanted) = (
        _best_time(job, log) for job in (batch_with_ragged, batch_with_loops)
    )
    same = all(map(np.array_equal, batch, wanted))
    print(f"  inputs of shape {batch[0].shape}; the first row begins {batch[0][0, :5].tolist()}")
    print(f"  labels of shape {batch[1].shape}; the first row begins {batch[1][0, :5].tolist()}")
    print(f"  with ragged:       {1e3 * ours:5.0f} ms")
    print(f"  with Python loops: {1e3 * theirs:5.0f} ms")
    print("  The two batches are the same." if same else "  The two batches DIFFER.")
    return same


def check_the_gpu() -> bool:
    """Run the five methods on a GPU, and return False if one differs from the host's answer."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 256, 20_000)
    a = ragged.RaggedArray.from_lengths(rng.integers(0, 50_000, lengths.sum(), np.int32), lengths)
    try:
        on_gpu = a.to_device()
        on_gpu.reverse()  # raises if there is no compiler
        print(f"\nGPU back end: cuda, on {on_gpu.data.runtime.name}")
        ragged.cuda_available(verbose=True)
        for name, method in METHODS.items():
            same = np.array_equal(_on_host(method(on_gpu)), _on_host(method(a)))
            print(f"  {name:15} {'same answer as the host' if same else 'DIFFERS from the host'}")
            if not same:
                return False
    except ragged.DeviceError as error:
        print(f"\nGPU back end: none. {error}")
    return True


def main() -> int:
    a = ragged.array([[2, 7], [], [5, 1, 8]])
    print(f"The five core methods, on a = {a.tolist()}")
    for name, method in METHODS.items():
        print(f"  {name:15} {method(a).tolist()}")
    return 0 if show_the_job() and check_the_gpu() else 1


if __name__ == "__main__":
    sys.exit(main())
