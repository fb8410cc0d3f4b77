from __future__ import annotations

from typing import Any

import awkward as ak
import numpy as np

import ragged

from ..cases import Answer, Case, Idioms


def idioms(case: Case) -> Idioms:
    a, b = (
        ak.unflatten(case.data, case.lengths),
        ak.unflatten(case.other[0], np.diff(case.other[1])),
    )
    x = ak.unflatten(case.floats, case.lengths)
    zero = case.data.dtype.type(0) if case.data.ndim == 1 else np.zeros_like(case.data[0])

    def padded(rows: Any, length: int) -> Any:
        holes = ak.pad_none(rows, length, clip=True)
        if case.data.ndim > 1:
            return ak.to_numpy(holes).filled(0)
        return ak.to_numpy(ak.fill_none(holes, zero))

    def from_padded() -> Any:
        starts = np.arange(case.rows) * case.longest
        content = ak.contents.NumpyArray(case.padded.reshape(-1, *case.data.shape[1:]))
        return ak.to_packed(
            ak.contents.ListArray(
                ak.index.Index64(starts), ak.index.Index64(starts + case.lengths), content
            )
        )

    # Awkward's selections are lazy, so to_packed makes it move the data.
    return {
        "reverse": [lambda: ak.to_packed(a[:, ::-1])],
        "concat": [lambda: ak.to_packed(ak.concatenate([a, b], axis=1))],
        "shift_left": [
            lambda: ak.to_packed(
                ak.concatenate([a[:, 1:], ak.zeros_like(ak.to_packed(a[:, :1]))], axis=1)
            )
        ],
        "last_valid": [lambda: padded(a[:, -1:], 1)],
        "to_padded": [lambda: padded(a, case.longest)],
        "from_padded": [from_padded],
        "take": [lambda: ak.to_packed(a[case.shuffle])],
        "sum": [lambda: ak.sum(a, axis=1)],
        "softmax": [lambda: ak.softmax(x, axis=-1)] if case.data.ndim == 1 else [],
        "sort": [lambda: ak.sort(a, stable=False)],
    }


def answer(result: Any) -> Answer:
    if isinstance(result, np.ndarray) or result.ndim == 1:
        return np.asarray(result), None
    rows = ragged.from_awkward(result)
    return rows.data, rows.offsets
