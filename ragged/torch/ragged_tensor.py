"""`RaggedTensor`, which has the interface of `RaggedArray` and stores its items in a tensor.

Most of its methods are not written here. `_add_methods` at the end of this file takes those of
`RaggedArray` from ``array_methods.py``, and those of ``torch.Tensor`` from ``handlers/``.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.compiler import is_dynamo_compiling

from ..api import functions as ragged_functions
from ..arrays.lod import LoD
from ..arrays.ragged_array import RaggedArray
from ..core.nested import Nested, require_equal_levels
from ..interop import torch as exchange
from ..ops import elementwise
from . import containers, dynamo, saving, slots, traced_rows
from .array_methods import ARRAY_METHODS, as_tensors
from .dynamo import FUNCTIONS, run_eagerly
from .guards import check_function_inputs, check_function_inputs_while_compiling
from .handlers import HANDLERS, transposes
from .handlers.axes import ragged_axis
from .handlers.checkpoint import compiled_checkpoint
from .handlers.pointwise import OPERATORS
from .handlers.rows import iterate
from .handlers.table import missing_attribute, refusal
from .internals import CHECKPOINT_OPERATOR, forward_grad_is_enabled
from .memory import require_no_capture, to_buffer, torch_dtype
from .wrap_arguments import Parts, moved_error, share_offsets

if TYPE_CHECKING:
    from typing_extensions import Self

    from ..arrays.ragged_array import Methods

    _Interface = Methods[torch.Tensor, "TensorOrRagged"]
else:
    _Interface = object


class RaggedTensor(Parts, _Interface):  # type: ignore[misc]
    """Rows of different lengths over a tensor, on the CPU or a GPU, with gradients.

    It has every constructor and method of :class:`~ragged.RaggedArray`, with tensors for dense
    results, and takes ``dim`` and ``keepdim`` for ``axis`` and ``keepdims``. It also takes
    :doc:`most of PyTorch's functions and layers <torch-functions>`, which give what they would give
    on each row alone.

    >>> import torch
    >>> x = torch.tensor([2.0, 7.0, 5.0], requires_grad=True)
    >>> t = ragged.torch.RaggedTensor(x, [0, 2, 2, 3])
    >>> (t * t).mean(dim=1, fill=0).sum().backward()
    >>> x.grad
    tensor([ 2.,  7., 10.])
    """

    __slots__ = ()
    __module__ = "ragged.torch"  # pickles name the class by this
    __ragged_dispatch__ = True
    __hash__ = object.__hash__  # by identity, as for a tensor
    if not TYPE_CHECKING:
        # FSDP and DDP look for tensors in dataclasses, and rebuild them with dataclasses.replace.
        __dataclass_fields__ = containers.Fields.__dataclass_fields__
        __dataclass_params__ = containers.Fields.__dataclass_params__

    def __init__(self, data: Any, offsets: Any = None, *, _structure: Any = None) -> None:
        if offsets is None:
            if _structure is None:
                raise TypeError(
                    "RaggedTensor(data, offsets) needs offsets. For a list of rows, use "
                    "ragged.torch.tensor."
                )
            made = _structure.around(data)
        elif traced_rows.can_trace(data, offsets):
            made = Parts._of(data, (traced_rows.from_offsets(data, offsets),))
        else:
            made = run_eagerly(Parts, RaggedArray, (as_tensors(data), offsets), {})
        self._values, self._offsets, self._levels = made._values, made._offsets, made._levels
        self._moved_by, self._untyped = made._moved_by, made._untyped

    @property
    def _structure(self) -> containers.Structure:
        return containers.Structure(self)

    @classmethod
    def _call(cls, name: str, arguments: Any, options: dict[str, Any]) -> Any:
        return dynamo.call(cls, name, arguments, options)

    @classmethod
    def __ragged_function__(cls, function: Any, arguments: Any, options: dict[str, Any]) -> Any:
        if (name := f"ragged.{function.__name__}") in FUNCTIONS:
            return dynamo.call(cls, name, arguments, options)
        return run_eagerly(cls, function, arguments, options)

    @property
    def data(self) -> torch.Tensor:
        """The items of all rows, flat.

        >>> ragged.torch.tensor([[2, 7], [], [5]]).data
        tensor([2, 7, 5])
        """
        if is_dynamo_compiling():
            check_function_inputs_while_compiling()
        elif not forward_grad_is_enabled():
            check_function_inputs()
        return self._values

    @property
    def offsets(self) -> torch.Tensor:
        if torch.compiler.is_compiling():
            return self._offsets[0].clone()
        return exchange.offsets_tensor(self._rows()[0], str(self._values.device))

    @property
    def lengths(self) -> torch.Tensor:
        return self._call("lengths", (self._unmoved(),), {})

    @property
    def lod(self) -> LoD:
        return run_eagerly(Parts, _lod_of, (self._unmoved(),), {})

    @property
    def max_length(self) -> int:
        return run_eagerly(Parts, operator.attrgetter("max_length"), (self._unmoved(),), {})

    @property
    def nbytes(self) -> int:
        return self._values.nbytes + sum([offsets.nbytes for offsets in self._offsets])

    @property
    def shape(self) -> tuple[int | None, ...]:
        depth = len(self._offsets)
        others = (self._offsets[0].shape[0] - 1, *[None] * (depth - 1), *self._values.shape[1:])
        axis = ragged_axis(self)
        return (*others[:axis], None, *others[axis:])

    @property
    def ndim(self) -> int:
        return len(self._offsets) + self._values.ndim

    @property
    def dtype(self) -> torch.dtype:
        return self._values.dtype

    @property
    def device(self) -> torch.device:
        return self._values.device

    @property
    def requires_grad(self) -> bool:
        return self._values.requires_grad

    @property
    def is_cuda(self) -> bool:
        return self._values.is_cuda

    @property
    def is_cpu(self) -> bool:
        return self._values.is_cpu

    @property
    def is_nested(self) -> bool:
        """False. Modules have special paths for PyTorch's own nested tensors."""
        return False

    @property
    def is_leaf(self) -> bool:
        return self._values.is_leaf

    @property
    def grad_fn(self) -> Any:
        return self._values.grad_fn

    @property
    def mT(self) -> Self:
        return transposes.transpose(self, -2, -1)

    @property
    def real(self) -> Self:
        return self.with_data(self._values.real)

    @property
    def imag(self) -> Self:
        return self.with_data(self._values.imag)

    @property
    def grad(self) -> Self | None:
        """The gradient of a leaf, in the same rows.

        >>> t = ragged.torch.tensor([[2.0, 7.0], [5.0]], requires_grad=True)
        >>> t.last_valid().sum().backward()
        >>> t.grad
        RaggedTensor([[0., 1.], [1.]], dtype=torch.float32)
        """
        return None if self._values.grad is None else self.with_data(self._values.grad)

    @grad.setter
    def grad(self, gradient: RaggedTensor | None) -> None:
        self._values.grad = None if gradient is None else gradient.data

    def __len__(self) -> int:
        if self._moved_by < 0:
            raise moved_error(self)
        return self._offsets[0].shape[0] - 1

    def __iter__(self) -> Iterator[TensorOrRagged]:
        return iterate(self)

    def __bool__(self) -> bool:
        raise ValueError("A RaggedTensor has no truth value. Use t.any(), t.all() or len(t).")

    def __repr__(self) -> str:
        if self._moved_by:
            depth = len(self._offsets)
            return f"{self._unmoved()!r}.movedim({depth}, {depth + self._moved_by})"
        rows, _, place = repr(self.to_array()).rpartition(", dtype=")
        rows = rows.replace("RaggedArray", "RaggedTensor").replace("\n", "\n ")
        suffix = ", requires_grad=True" if self.requires_grad else ""
        return f"{rows}, dtype=torch.{place[:-1]}{suffix})"

    def __reduce__(self) -> Any:
        return saving.reduce(self)

    def __setstate__(self, state: Any) -> None:
        """Stop a file that ``torch.load`` reads from setting offsets that were never checked."""
        raise TypeError("A RaggedTensor is loaded through its constructors, and has no state.")

    def with_data(self, data: Any) -> Self:
        values = self._values
        if (
            type(data) is torch.Tensor
            and data.ndim
            and values.ndim
            and data.shape[0] == values.shape[0]
            and data.device == values.device
            and (not self._moved_by or data.ndim == values.ndim)
        ):
            levels = None if is_dynamo_compiling() else self._levels
            return self._of(data, self._offsets, levels, self._moved_by)
        if self._moved_by and getattr(data, "ndim", None) == values.ndim:
            moved_back = self._unmoved().with_data(data)
            return moved_back._like(moved_back._values, self._moved_by)
        return run_eagerly(type(self), RaggedArray.with_data, (self, as_tensors(data)), {})

    def map(self, function: Callable[[torch.Tensor], torch.Tensor]) -> Self:
        """``t.with_data(function(t.data))``. The function must treat each item on its own.

        >>> ragged.torch.tensor([[2, 7], []]).map(lambda x: x[:, None].expand(-1, 2)).tolist()
        [[[2, 2], [7, 7]], []]
        """
        if self._moved_by:
            raise moved_error(self)
        return self.with_data(function(self._values))

    def to(self, *arguments: Any, **options: Any) -> Self:
        """Convert the items as ``Tensor.to`` does, and keep the rows.

        ``cpu``, ``cuda``, ``float``, ``detach``, ``pin_memory`` and similar methods also work as
        they do on a tensor.

        >>> import torch
        >>> ragged.torch.tensor([[2, 7], []]).to(torch.float16).dtype
        torch.float16
        """
        like: Any = [x.data if isinstance(x, RaggedTensor) else x for x in arguments]
        result = self.with_data(self._values.to(*like, **options))
        if self._untyped:  # moving it chooses no dtype
            given = (*like, *options.values())
            result._untyped = not any(isinstance(x, (torch.dtype, torch.Tensor)) for x in given)
        return result

    def astype(self, dtype: Any, copy: bool = True) -> Self:
        return self.to(dtype_for_torch(dtype), copy=copy)

    def to_device(self, device: Any = "cuda", *, non_blocking: bool = False) -> Self:
        if str(device) == "cuda" and self._values.is_cuda:
            return self
        return self.to(device, non_blocking=non_blocking and str(device) != "cpu")

    def to_host(self) -> Self:
        require_no_capture(self.device)
        return self.to("cpu")

    def with_capacity(self, rows: int, items: int, fill: Any = 0) -> Self:
        return slots.with_capacity(self, rows, items, fill)

    def refill_(self, batch: RaggedTensor) -> Self:
        """Write another batch into this *slot*, which ``with_capacity`` must have returned.

        The slot keeps its memory and its fill, so a CUDA graph that captured it reads the new batch
        at its next replay. The batch may be on the host, and the call does not wait for the GPU. So
        if the batch is pinned, leave it unchanged until the GPU has it.

        Earlier results that have the slot's rows share its offsets, which this call overwrites.
        Finish with them and their backward pass first, or ``clone`` them.

        >>> slot = ragged.torch.tensor([[2, 7], [5]]).with_capacity(2, 4)
        >>> slot.refill_(ragged.torch.tensor([[1, 8]])).tolist()
        [[1, 8], [], [0, 0]]
        """
        slots.refill_(self, batch)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        self._values.requires_grad_(requires_grad)
        return self

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def to_array(self) -> RaggedArray:
        """A :class:`~ragged.RaggedArray` on the same memory, with no gradient.

        >>> ragged.torch.tensor([[2, 7], []]).to_array()
        RaggedArray([[2, 7], []], dtype=int64)
        """
        levels = self._array()._nested.levels
        return RaggedArray._of(Nested(to_buffer(self._values), levels, self._untyped))

    def to_torch(self) -> Any:
        return run_eagerly(Parts, _to_torch, (self,), {})

    def _require_rows_of(self, other: RaggedTensor) -> None:
        if not share_offsets(self, other):
            self._call("_require_same_rows", (self._unmoved(), other._unmoved()), {})

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if not is_dynamo_compiling() and not forward_grad_is_enabled():
            check_function_inputs()
        handler = HANDLERS.get(function)
        if handler is None:
            name = getattr(function, "__name__", "This function")
            handler = compiled_checkpoint if name == CHECKPOINT_OPERATOR else OPERATORS.get(name)
            if handler is None:
                raise refusal(name)
        return handler(*args, **kwargs) if kwargs else handler(*args)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise missing_attribute(name)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError(
            "A RaggedTensor never changes in place. Make a new one with torch.where or masked_fill."
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return run_eagerly(type(self), getattr(ufunc, method), inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return run_eagerly(type(self), function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError("A RaggedTensor is not rectangular. Call to_padded(), or use .data.")

    def __matmul__(self, other: Any) -> Any:
        return HANDLERS[torch.matmul](self, other)

    if TYPE_CHECKING:

        @classmethod
        def from_lengths(cls, data: Any, lengths: Any) -> Self: ...
        @classmethod
        def from_padded(cls, padded: Any, lengths: Any = None, **options: Any) -> Self: ...
        @classmethod
        def from_lod(cls, data: Any, lod: Any) -> Self: ...
        @classmethod
        def from_spans(cls, data: Any, starts: Any, stops: Any) -> Self: ...
        @classmethod
        def from_row_ids(
            cls, data: Any, row_ids: Any, n_rows: int | None = None, **options: Any
        ) -> Self: ...
        def _as_a_tensor(self, *arguments: Any, **options: Any) -> Self: ...
        def _any_result(self, *arguments: Any, **options: Any) -> Any: ...
        def _taken_over(self) -> TensorOrRagged: ...
        def _along(
            self, axis: int | None = None, *, dim: int = ..., keepdim: bool = ..., **options: Any
        ) -> TensorOrRagged: ...
        def tolist(self) -> list[Any]: ...

        sum = prod = mean = var = std = min = max = argmin = argmax = any = all = _along
        logsumexp = median = cumsum = cumprod = cummax = cummin = softmax = log_softmax = _along
        cpu = cuda = detach = pin_memory = double = half = bfloat16 = long = copy = _as_a_tensor
        exp = log = sqrt = abs = tanh = sigmoid = relu = clamp = square = pow = _as_a_tensor
        float = contiguous = clone = masked_fill = where = type_as = gather = _as_a_tensor
        transpose = permute = movedim = unflatten = unsqueeze = squeeze = expand = _as_a_tensor
        flip = roll = narrow = repeat_interleave = index_select = logical_not = _as_a_tensor
        view = reshape = select = unbind = size = dim = numel = is_floating_point = _any_result
        amax = amin = nansum = nanmean = norm = matmul = bmm = masked_select = _any_result
        new_zeros = new_ones = new_full = new_empty = _any_result
        chunk = split = flatten = repeat = _any_result


if TYPE_CHECKING:

    class TensorOrRagged(RaggedTensor, torch.Tensor):  # type: ignore[misc, override]
        """A result that is ragged if a ragged axis remains, and otherwise a dense tensor."""

else:
    TensorOrRagged = RaggedTensor | torch.Tensor


def dtype_for_torch(dtype: Any) -> torch.dtype:
    return dtype if isinstance(dtype, torch.dtype) else torch_dtype(np.dtype(dtype))


def _lod_of(a: RaggedArray) -> LoD:
    return a.lod


def _to_torch(a: RaggedArray) -> Any:
    return exchange.to_torch(a._nested)


def _broadcast_to_items(x: Any, like: RaggedArray) -> Any:
    return elementwise.beside(x._nested if isinstance(x, RaggedArray) else x, like._nested)


def _require_same_rows(a: RaggedArray, b: RaggedArray) -> Any:
    require_equal_levels(a._nested.levels, b._nested.levels, "This call")
    return a._nested.data  # a node of a graph must return a tensor


def _add_methods() -> None:
    """Add the methods that the class does not define. A handler overrides an array method."""
    tensor_methods = {
        name: HANDLERS[member]
        for name, member in inspect.getmembers(torch.Tensor, callable)
        if member in HANDLERS
    }
    for name, method in (ARRAY_METHODS | tensor_methods | OPERATORS).items():
        if name not in vars(RaggedTensor):
            setattr(RaggedTensor, name, method)
    for name in dir(RaggedArray):
        if name[0] != "_" and not inspect.ismethod(member := getattr(RaggedTensor, name)):
            member.__doc__ = member.__doc__ or f"As :attr:`ragged.RaggedArray.{name}`."


_add_methods()
# The compiler of PyTorch 2.6 reads only the slots that this attribute names, not inherited ones.
RaggedTensor.__slots__ = Parts.__slots__  # type: ignore[assignment]
FUNCTIONS.update(
    lengths=operator.attrgetter("lengths"),
    _broadcast_to_items=_broadcast_to_items,
    _require_same_rows=_require_same_rows,
)
for _function in ("take", "expand", "embedding_bag", "_concatenate"):
    FUNCTIONS[f"ragged.{_function}"] = inspect.unwrap(getattr(ragged_functions, _function))
containers.register_pytree(RaggedTensor)
saving.allow_loading(RaggedTensor)
