"""`Form`: the part of an array's description that stays the same from one batch to the next.

An operation is split in two. Its *binder* takes a form and the options, makes every check and
choice that depends on nothing else, and returns a function. `bound` caches that function, which
does only the work that needs the batch itself.

A *size class* is a coarse measure of an array's size, by which the back end is chosen. A *layer*
intercepts the primitives that a thread calls, so that PyTorch can record them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from .. import primitives
from ..basics.dtypes import INT64, DType
from ..basics.signature_cache import by_signature
from ..primitives import thread
from .nested import Nested


@dataclass(slots=True, eq=False)
class Form:
    """An array's dtype, item shape, depth, device and size class.

    Equal forms are normally the same object, so that a cache can look them up by identity.
    """

    dtype: DType
    item_shape: tuple[int, ...]
    depth: int  # the number of levels
    device: str
    untyped: bool
    size: int | None  # the size class, or None if a layer must see each call of a primitive
    in_model: bool  # the value of `thread.in_model` when `size` was computed
    rows: int | None = None  # set only when an error message needs the number of rows

    @property
    def ndim(self) -> int:
        return 1 + self.depth + len(self.item_shape)

    @property
    def shape(self) -> tuple[int | None, ...]:
        return (self.rows, *[None] * self.depth, *self.item_shape)

    def launcher(self, primitive: Callable[..., Any], *options: Any) -> Callable[..., Any]:
        """Return `primitive` with its back end already chosen for arrays of this form.

        The choice assumes a call on the array's data and the offsets of its innermost level.
        `options` are those that the primitive passes to the dispatcher. The returned function takes
        all of the primitive's arguments by position.
        """
        if self.size is None:
            return primitive
        items = self.device, self.dtype, self.item_shape
        return primitives.bind(primitive.__name__, *items, self.size, *options)

    def launcher_for_any_size(
        self, primitive: Callable[..., Any], *options: Any
    ) -> Callable[..., Any]:
        """Like `launcher`, but for a primitive whose result may be much larger than the data.

        On the host, the size of the result decides the back end, so each call must choose again.
        """
        return primitive if self.device == primitives.CPU else self.launcher(primitive, *options)

    def of_indices(self) -> Form:
        """Return this form with int64 scalar items, for a primitive that takes offsets or indices.

        The size class is unchanged, so those offsets or indices must be no larger than the array.
        """
        return replace(self, dtype=INT64, item_shape=())


_shared_form = by_signature(Form)


def form_of(x: Nested) -> Form:
    """Return the form of `x`, which is cached on `x` until the thread's state makes it stale."""
    form: Form | None = x.form
    direct, in_model = thread.layer is None, thread.in_model
    if form is None or form.in_model is not in_model or (form.size is None) is direct:
        data, levels, size = x.data, x.levels, None
        if direct:
            size = primitives.size_class(data.size + (levels[-1].count + 1 if levels else 0))
        fields = data.dtype, data.shape[1:], len(levels), data.device, x.untyped, size, in_model
        try:
            form = _shared_form(*fields)
        except TypeError:  # a traced graph's sizes cannot be hashed
            form = Form(*fields)
        x.form = form
    return form


def bound(binder: Any, x: Nested, *options: Any) -> Any:
    """Return ``binder(form_of(x), *options)``, from the binder's cache if possible.

    If that call raises, the binder runs again without its cache and with the number of rows. This
    handles options that cannot be hashed, and lets an error message show the full shape.
    """
    form = x.form
    if (
        form is None
        or form.in_model
        or form.size is None
        or thread.in_model
        or thread.layer is not None
    ):
        form = form_of(x)
    try:
        return binder(form, *options)
    except Exception:  # an option is unhashable, or a check failed; retry below
        pass
    return binder.__wrapped__(replace(form, rows=x.rows), *options)
