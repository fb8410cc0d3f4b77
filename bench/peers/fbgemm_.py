from __future__ import annotations

from typing import Any

import fbgemm_gpu  # noqa: F401 (registers the operators)
import torch

from ..cases import Case, Idioms
from .torch_ import answer  # noqa: F401


def idioms(case: Case) -> Idioms:
    ops = torch.ops.fbgemm
    data, x, offsets, lengths, shuffle = map(
        torch.from_numpy, (case.data, case.floats, case.offsets, case.lengths, case.shuffle)
    )
    wide, order, offsets32 = data.reshape(len(data), -1), shuffle.int(), offsets.int()
    scan = ops.asynchronous_complete_cumsum

    def select() -> Any:
        values, sizes = ops.jagged_index_select(wide, lengths, shuffle)
        return values, scan(sizes)

    def permute() -> Any:
        sizes, values, _ = ops.permute_1D_sparse_data(order, lengths, data, None, len(data))
        return values, scan(sizes)

    def from_padded() -> Any:
        new = scan(lengths)
        return ops.dense_to_jagged(padded, [new])[0], new

    padded = (
        torch.from_numpy(case.padded).reshape(case.rows, case.longest, -1)
        if case.has("from_padded")
        else None
    )
    calls: Idioms = {
        "to_padded": [lambda: ops.jagged_to_padded_dense(wide, [offsets], [case.longest], 0)],
        "from_padded": [from_padded],
        "take": [select],
        "softmax": [lambda: ops.jagged_softmax(x.reshape(len(x), -1), offsets, case.longest)],
    }
    if data.ndim == 1:
        calls["take"].append(permute)
        calls["sum"] = [lambda: ops.segment_sum_csr(1, offsets32, data)]
    return calls
