"""Argument checks shared by `RaggedArray` and `DeviceArray`, so that their errors match."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .dtypes import require_arithmetic

CPU = "cpu"


def require_one_device(devices: Sequence[str]) -> None:
    for device in devices:
        if device != devices[0]:
            low, high = sorted((devices[0], device))
            raise ValueError(
                f"All data must be in one place, but some is on {low} and some on {high}. "
                f"Move it with ragged.to_device(x, {high!r})."
            )


def require_within_reach(device: str | None, other: str) -> None:
    """Raise unless offsets, indices or the like on `other` can be used with data on `device`.

    They must be on the data's device or on the host. If `device` is None, any device is accepted.
    """
    if other != CPU and device is not None:
        require_one_device([device, other])


def require_plain_call(ufunc: np.ufunc, method: str, options: dict[str, Any]) -> None:
    """Raise unless this is a direct call of an elementwise ufunc, with no option but ``dtype``."""
    name = f"numpy.{ufunc.__name__}"
    if "out" in options:
        raise TypeError(f"{name} cannot take out= here, as arrays never change. Use its result.")
    if method != "__call__":
        raise TypeError(
            f"{name}.{method} is not supported. A ragged array has methods such as sum and cumsum, "
            "and a DeviceArray has to_host."
        )
    if ufunc.signature is not None:
        raise TypeError(
            f"{name} is not elementwise. Apply it to the flat data, as in "
            "a.with_data(a.data @ weights); on a GPU, through PyTorch or CuPy."
        )
    if options and set(options) != {"dtype"}:
        raise TypeError(f"{name} takes only dtype= here, not {', '.join(options)}.")


def require_arithmetic_operands(name: str, operands: Iterable[Any]) -> None:
    """Raise unless each operand of the ufunc `name` is an int, a float or of arithmetic dtype."""
    for x in operands:
        if type(x) not in (int, float):
            require_arithmetic(x.dtype, f"numpy.{name}")
