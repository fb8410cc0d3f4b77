from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ..cases import Answer, Case, Idioms


def idioms(case: Case) -> Idioms:
    pairs = (case.data, case.offsets), case.other, (case.floats, case.offsets)
    a, b, x = (tf.RaggedTensor.from_row_splits(*pair) for pair in pairs)
    shuffle, lengths = tf.constant(case.shuffle), tf.constant(case.lengths)
    padded = tf.constant(case.padded) if case.has("from_padded") else None
    # A tensor made from row ids keeps them. reduce_sum would build a rows × longest mask instead.
    row_ids = np.arange(case.rows).repeat(case.lengths)
    by_ids = tf.RaggedTensor.from_value_rowids(case.data, row_ids, case.rows)
    trailing_empty_rows = case.rows - 1 - row_ids[-1]

    def row_sums() -> Any:
        sums = tf.math.segment_sum(by_ids.values, by_ids.value_rowids())
        if trailing_empty_rows:
            return tf.pad(sums, [(0, trailing_empty_rows)] + [(0, 0)] * (case.data.ndim - 1))
        return sums

    calls = {
        "reverse": lambda: tf.reverse(a, [1]),
        "concat": lambda: tf.concat([a, b], 1),
        "shift_left": lambda: tf.concat([a[:, 1:], tf.zeros_like(a[:, :1])], 1),
        "last_valid": lambda: a[:, -1:].to_tensor(),
        "to_padded": a.to_tensor,
        "from_padded": lambda: tf.RaggedTensor.from_tensor(padded, lengths),
        "take": lambda: tf.gather(a, shuffle),
        "sum": row_sums,
    }
    if case.has("to_padded"):  # these need memory for rows × longest
        calls["cumsum"] = lambda: tf.cumsum(a, 1)
        if case.data.ndim == 1:
            calls["softmax"] = lambda: tf.nn.softmax(x, 1)
    small = case.name == "batch"
    return {name: [call, _as_graph(call)] if small else [call] for name, call in calls.items()}


def _as_graph(call: Any) -> Any:
    """A graph saves Python's overhead. Its inputs are constants, so folding them is turned off."""
    tf.config.optimizer.set_experimental_options(
        {"constant_folding": False, "disable_meta_optimizer": True}
    )
    return tf.function(call, autograph=False).get_concrete_function()


def answer(result: Any) -> Answer:
    if isinstance(result, tf.RaggedTensor):
        return result.values.numpy(), result.row_splits.numpy()
    return result.numpy(), None
