"""Names for annotations."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from .backends.cuda import DeviceArray

Side: TypeAlias = Literal["left", "right"]
Nulls: TypeAlias = Literal["raise", "empty"]

if TYPE_CHECKING:

    class Dense(np.ndarray[Any, Any], DeviceArray):  # type: ignore[misc, override]
        """A NumPy array or a `DeviceArray`, as the data's place decides when the program runs.

        It has the members of both. A union would have only those in common, and make every caller
        prove what it already knows.
        """

else:
    Dense = np.ndarray | DeviceArray
