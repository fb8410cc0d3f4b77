from __future__ import annotations

from typing import Any

import torch

from ..cases import TABLE, Answer, Case, Idioms
from . import by_index


def _spread(values: Any, lengths: Any, total: int) -> Any:
    return values.repeat_interleave(lengths, 0, output_size=total)


def idioms(case: Case, device: str = "cpu") -> Idioms:
    def place(x: Any) -> Any:
        return torch.from_numpy(x).to(device)

    calls = by_index.idioms(case, torch, place, _spread, lambda x: x.argsort(stable=True))
    data, x, offsets, lengths = map(place, (case.data, case.floats, case.offsets, case.lengths))

    def per_row(values: Any, how: str) -> Any:
        return torch.segment_reduce(values, how, offsets=offsets, unsafe=True)

    def softmax() -> Any:
        powers = (x - _spread(per_row(x, "max"), lengths, len(x))).exp_()
        return powers.div_(_spread(per_row(powers, "sum"), lengths, len(x))), offsets

    calls["softmax"] = [softmax]
    if data.is_floating_point():
        table, every_item = data.reshape(len(data), -1), torch.arange(len(data), device=device)
        calls["sum"].append(lambda: per_row(data, "sum"))
        calls["sum"].append(
            lambda: torch.nn.functional.embedding_bag(
                every_item, table, offsets, mode="sum", include_last_offset=True
            )
        )
    if case.rows <= 1000:  # few enough for a loop
        sizes = case.lengths.tolist()

        def looped(function: Any, values: Any) -> Any:
            return lambda: (torch.cat([function(row) for row in values.split(sizes)]), offsets)

        calls["reverse"].append(looped(lambda row: row.flip(0), data))
        calls["cumsum"].append(looped(lambda row: row.cumsum(0), data))
        calls["softmax"].append(looped(lambda row: row.softmax(0), x))
        calls["sum"].append(lambda: torch.stack([row.sum(0) for row in data.split(sizes)]))
    if case.has("to_padded"):  # jagged tensors pad to reduce
        a, floats = (
            torch.nested.nested_tensor_from_jagged(
                values, offsets, min_seqlen=0, max_seqlen=case.longest
            )
            for values in (data, x)
        )
        padded = place(case.padded)

        def from_padded() -> Any:
            new = torch.cat([offsets[:1], lengths.cumsum(0)])
            wide = padded if padded.ndim > 2 else padded[..., None]
            return torch.ops.aten._padded_dense_to_jagged_forward(wide, [new]), new

        def cumsum() -> Any:
            sums = a.to_padded_tensor(0).cumsum(1).reshape(case.rows, case.longest, -1)
            return torch.ops.aten._padded_dense_to_jagged_forward(sums, [offsets]), offsets

        calls["to_padded"].append(lambda: a.to_padded_tensor(0))
        calls["cumsum"].append(cumsum)
        calls["from_padded"].append(from_padded)
        calls["sum"].append(lambda: a.sum(1))
        calls["softmax"].append(lambda: (floats.softmax(1).values(), offsets))
        if case.rows < 100_000:  # beyond that, a tensor for each row takes seconds to make
            rows = data.split(case.lengths.tolist())
            calls["to_padded"].append(
                lambda: torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
            )
    return calls


def others(case: Case) -> Idioms:
    given, bag = case.given, torch.nn.functional.embedding_bag
    data, x, offsets, lengths, high, index = map(
        torch.from_numpy,
        (case.data, case.floats, case.offsets, case.lengths, given.high, given.index),
    )
    factors = torch.from_numpy(case.factors)
    total, sizes = len(data), case.lengths.tolist() if case.rows <= 1000 else None
    empty = (lengths == 0).reshape(-1, *(1,) * (data.ndim - 1))

    def per_row(values: Any, how: str) -> Any:
        return torch.segment_reduce(values, how, offsets=offsets, unsafe=True)

    def log_totals() -> Any:
        most = per_row(x, "max")
        return per_row((x - _spread(most, lengths, total)).exp_(), "sum").log_().add_(most)

    def gather() -> Any:
        return data.index_select(0, index + _spread(offsets[:-1], lengths, total)), offsets

    calls: Idioms = {
        "a[index]": [gather],
        "take_along_axis(index)": [gather],
        "expand": [lambda: (_spread(lengths, lengths, total), offsets)],
        "positions": [
            lambda: (torch.arange(total) - _spread(offsets[:-1], lengths, total), offsets)
        ],
        "row_ids": [lambda: (torch.repeat_interleave(lengths, output_size=total), offsets)],
        "to_mask(64)": [lambda: torch.arange(64) < lengths[:, None]],
        "a + a": [lambda: (data + data, offsets)],
        "where": [lambda: (torch.where(high, data, 0), offsets)],
        "astype": [lambda: (data.double(), offsets)],
        "logsumexp": [log_totals],
        "log_softmax": [lambda: (x - _spread(log_totals(), lengths, total), offsets)],
    }
    if data.is_floating_point():
        table, every_item = data.reshape(total, -1), torch.arange(total)

        def bags(mode: str, **options: Any) -> Any:
            return bag(every_item, table, offsets, mode=mode, include_last_offset=True, **options)

        weights = high.float()
        calls["prod"] = [lambda: per_row(factors, "prod")]
        calls["min"] = [lambda: per_row(data, "min").masked_fill_(empty, 0)]
        calls["max"] = [lambda: per_row(data, "max").masked_fill_(empty, 0), lambda: bags("max")]
        calls["mean"] = [lambda: bags("sum") / lengths[:, None]]
        calls["sum(weights=a > middle)"] = [lambda: bags("sum", per_sample_weights=weights)]
        calls["sum(where=a > middle)"] = calls["sum(weights=a > middle)"]
    else:
        words, embeddings = torch.from_numpy(given.words), torch.from_numpy(TABLE)
        starts = offsets[:-1].int()
        calls["embedding_bag(a % 1024), 16 wide"] = [
            lambda: bag(words, embeddings, starts, mode="sum")
        ]
    if sizes and data.ndim > 1:  # few enough rows for a loop, and wide enough to gain by it

        def loop(name: str, function: Any, ragged: bool = False, items: Any = data) -> None:
            def call() -> Any:
                rows = [function(row) for row in items.split(sizes)]
                return (torch.cat(rows), offsets) if ragged else torch.stack(rows)

            calls.setdefault(name, []).append(call)

        loop("min", lambda row: row.amin(0))
        loop("max", lambda row: row.amax(0))
        loop("prod", lambda row: row.prod(0), items=factors)
        loop("argmin", lambda row: row.min(0).indices)
        loop("argmax", lambda row: row.max(0).indices)
        loop("var", lambda row: row.var(0, correction=0))
        loop("std", lambda row: row.std(0, correction=0))
        loop("logsumexp", lambda row: row.logsumexp(0))
        loop("log_softmax", lambda row: row.log_softmax(0), ragged=True)
        loop("cumprod", lambda row: row.cumprod(0), ragged=True, items=factors)
    return calls


def answer(result: Any) -> Answer:
    if isinstance(result, tuple):
        return result[0].cpu().numpy(), result[1].cpu().numpy()
    return result.cpu().numpy(), None
