"""Type aliases that appear in the signatures of the public functions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from .backends.cuda import DeviceArray

Side: TypeAlias = Literal["left", "right"]
Nulls: TypeAlias = Literal["raise", "empty"]

if TYPE_CHECKING:

    class Dense(np.ndarray[Any, Any], DeviceArray):  # type: ignore[misc, override]
        """A NumPy array if the data is on the host, or a `DeviceArray` if it is on a GPU.

        Type checkers see the members of both classes. With a union they would allow only the common
        members, and every caller would have to narrow the type first.
        """

else:
    Dense = np.ndarray | DeviceArray
