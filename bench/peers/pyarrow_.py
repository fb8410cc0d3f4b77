from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import ragged

from ..cases import Answer, Case, Idioms


def items(data: np.ndarray) -> Any:
    flat = pa.array(data.reshape(-1))
    return flat if data.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, data.shape[-1])


def lists(data: np.ndarray, offsets: np.ndarray) -> Any:
    return pa.LargeListArray.from_arrays(offsets, items(data))


def idioms(case: Case) -> Idioms:
    a, shuffle = lists(case.data, case.offsets), pa.array(case.shuffle)
    calls: Idioms = {"take": [lambda: a.take(shuffle)]}
    if not case.has("to_padded"):
        return calls
    padded = items(case.padded.reshape(-1, *case.data.shape[1:]))

    def from_padded() -> Any:
        starts = np.arange(case.rows) * case.longest
        views = pa.LargeListViewArray.from_arrays(starts, case.lengths, padded)
        return pa.LargeListArray.from_arrays(np.append(0, case.lengths.cumsum()), views.flatten())

    calls["from_padded"] = [from_padded]
    if case.data.ndim == 1:
        calls["to_padded"] = [
            lambda: pc.list_slice(a, 0, case.longest, return_fixed_size_list=True).values.fill_null(
                0
            )
        ]
    return calls


def answer(result: Any) -> Answer:
    if pa.types.is_large_list(result.type):
        rows = ragged.from_arrow(result)
        return rows.data, rows.offsets
    return np.asarray(result.flatten() if hasattr(result, "flatten") else result), None
