"""1-D max, average and adaptive pooling along the ragged axis of ``(B, C, None)``."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..memory import from_host
from .sliding import require_channels_first, single, slide
from .table import handles


class _Windows(NamedTuple):
    span: int  # the steps that one window covers
    stride: int
    padding: int
    ceil_mode: bool

    @staticmethod
    def of(kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool) -> _Windows:
        size = single("kernel_size", kernel_size, 1)
        return _Windows(
            single("dilation", dilation, 1) * (size - 1) + 1,
            size if stride in (None, (), []) else single("stride", stride, 1),
            single("padding", padding, 0),
            ceil_mode,
        )

    def counts(self, lengths: np.ndarray) -> np.ndarray:
        """How many windows fit in rows of these lengths."""
        last_start = lengths + 2 * self.padding - self.span
        if self.ceil_mode:  # a window may pass the end, but must not start in the padding there
            last_start = np.minimum(last_start + self.stride, lengths + self.padding) - 1
        return last_start // self.stride + 1


@handles(functional.max_pool1d, torch.max_pool1d, moved=True)
@torch.compiler.disable  # type: ignore[untyped-decorator]
def _max_pool1d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    require_channels_first("max_pool1d", input)
    windows = _Windows.of(kernel_size, stride, padding, dilation, ceil_mode)
    options = kernel_size, windows.stride, padding, dilation, ceil_mode

    def layer(x: Tensor) -> Any:
        if return_indices:
            return torch.max_pool1d_with_indices(x, *options)
        return [torch.max_pool1d(x, *options)]

    lowest = -torch.inf if input.dtype.is_floating_point else torch.iinfo(input.dtype).min
    results = slide(input, layer, windows.counts, windows.span, lowest)
    return tuple(results) if return_indices else results[0]


@handles(functional.max_pool1d_with_indices, torch.max_pool1d_with_indices, moved=True)
def _max_pool1d_with_indices(input: Any, *arguments: Any, **options: Any) -> Any:
    return _max_pool1d(input, *arguments, **{**options, "return_indices": True})


@handles(torch.avg_pool1d, moved=True)
@torch.compiler.disable  # type: ignore[untyped-decorator]
def _avg_pool1d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Any:
    require_channels_first("avg_pool1d", input)
    windows = _Windows.of(kernel_size, stride, padding, 1, ceil_mode)
    size, step, margin, _ = windows

    def layer(x: Tensor) -> list[Tensor]:
        """Divides each window's sum by `size`, even if the window passes the end of its row."""
        whole = functional.pad(x, (0, step - 1)) if ceil_mode else x
        return [torch.avg_pool1d(whole, size, step, margin)]

    (result,) = slide(input, layer, windows.counts, size)
    if not ceil_mode and (count_include_pad or not margin):
        return result
    level = result._rows()[0]
    counts, counted_margin = level.host_lengths(), margin if count_include_pad else 0
    starts = (np.arange(level.total) - np.repeat(level.on_host()[:-1], counts)) * step - margin
    ends = np.repeat(input._rows()[0].host_lengths(), counts) + counted_margin
    divisors = np.minimum(starts + size, ends) - np.maximum(starts, -counted_margin)
    wide = torch.promote_types(result.dtype, torch.float32)
    factors = from_host(size / divisors[:, None], input.device).to(wide)
    return result._like((result._values * factors).to(result.dtype), 1)


def _rows_to_pool(name: str, input: Any, output_size: Any) -> Any:
    require_channels_first(name, input)
    if (output_size[0] if isinstance(output_size, (tuple, list)) else output_size) != 1:
        raise ValueError(
            f"{name} pools a RaggedTensor only to one step, not {output_size}. For more steps, "
            "stack its results on each row, as in [pool(row.T) for row in t.transpose(1, 2)]."
        )
    return input._unmoved()


@handles(torch.adaptive_avg_pool1d, moved=True)
def _adaptive_avg_pool1d(input: Any, output_size: Any) -> Tensor:
    return _rows_to_pool("adaptive_avg_pool1d", input, output_size).mean(axis=1)[..., None]


@handles(functional.adaptive_max_pool1d_with_indices, torch.adaptive_max_pool1d, moved=True)
def _adaptive_max_pool1d_with_indices(
    input: Any, output_size: Any, return_indices: bool = True
) -> tuple[Tensor, Tensor]:
    rows = _rows_to_pool("adaptive_max_pool1d", input, output_size)
    positions = rows.detach().argmax(axis=1)  # of equal items, only the first gets the gradient
    largest = rows._values.gather(0, positions + rows._offsets[0][:-1, None])
    return largest[..., None], positions[..., None]


@handles(functional.adaptive_max_pool1d, moved=True)
def _adaptive_max_pool1d(input: Any, output_size: Any, return_indices: bool = False) -> Tensor:
    return _adaptive_max_pool1d_with_indices(input, output_size)[0]
