"""``nn.LSTM``, ``nn.GRU`` and ``nn.RNN`` on ragged tensors of shape ``(B, None, C)``.

On a GPU, the whole module runs in one call, on the layout of a ``PackedSequence``. On the CPU, that
call is several times slower than calls on dense batches. So there, each layer and direction runs in
*stages*: ranges of time steps that each form a dense batch. See time_steps.py.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..time_steps import TimeSteps
from .table import handles

NEEDS_BATCH_FIRST = (
    "A recurrent layer takes a RaggedTensor only with batch_first=True, in shape (B, None, C). "
    "For (B, C, None), as a convolution returns it, pass t.transpose(1, 2)."
)

# Each call of the CPU's LSTM kernel copies the weights, so allowing this many padded slots in a
# stage saves time by making fewer calls.
_LSTM_SPARE_SLOTS = 48
_SATURATED = 30_000.0  # fits in float16, and its sigmoid is exactly 1 in float64


class _Network(NamedTuple):
    function: Callable[..., Any]
    weights: Sequence[Tensor]
    has_biases: bool
    num_layers: int
    dropout: float
    train: bool
    bidirectional: bool

    def hx(self, states: Sequence[Tensor]) -> Any:
        return states if self.function is torch.lstm else states[0]


def _packed(
    net: _Network, values: Tensor, lengths: np.ndarray, states: Sequence[Tensor]
) -> tuple[Tensor, Tensor, Sequence[Tensor]]:
    """Run the network in one call, on the layout of a ``PackedSequence``.

    Return the flat outputs, the indices of the non-empty rows, and those rows' final states.
    """
    steps = TimeSteps(lengths, values.device, 0)
    hx = net.hx([state.index_select(1, steps.order) for state in states])
    batch_sizes = torch.from_numpy(steps.batch_sizes)  # PyTorch reads them on the host
    output, *finals = net.function(steps.lay_out(values), batch_sizes, hx, *net[1:])
    return output.index_select(0, steps.slots[0]), steps.order, finals


def _in_stages(
    net: _Network, values: Tensor, lengths: np.ndarray, states: Sequence[Tensor]
) -> tuple[Tensor, Tensor, Sequence[Tensor]]:
    """Run each layer and direction in dense stages, and return the same results as `_packed`."""
    spare_slots = _LSTM_SPARE_SLOTS if net.function is torch.lstm else 0
    steps = TimeSteps(lengths, values.device, spare_slots)
    states = [state.index_select(1, steps.order) for state in states]
    directions = 2 if net.bidirectional else 1
    count = len(net.weights) // (net.num_layers * directions)
    finals = []
    for layer in range(net.num_layers):
        if layer:
            values = functional.dropout(values, net.dropout, net.train)
        outputs = []
        for direction in range(directions):
            i = layer * directions + direction
            own = net._replace(weights=net.weights[i * count : (i + 1) * count])
            output, final = _one_pass(own, steps, values, direction, [x[i : i + 1] for x in states])
            outputs.append(output)
            finals.append(final)
        values = torch.cat(outputs, 1) if net.bidirectional else outputs[0]
    return values, steps.order, [torch.stack(each) for each in zip(*finals, strict=True)]


def _one_pass(
    net: _Network, steps: TimeSteps, values: Tensor, direction: int, states: Sequence[Tensor]
) -> tuple[Tensor, list[Tensor]]:
    """The flat outputs and the final states of one layer in one direction."""
    inputs, weights = steps.lay_out(values, direction), list(net.weights)
    if steps.size > len(values):
        inputs, weights[0] = _holding_cells(inputs, steps.slots[direction], weights[0])
    outputs, cells = [], []
    for x, (_, running) in zip(steps.stages(inputs), [*steps.shapes[1:], (0, 0)], strict=True):
        output, *states = net.function(
            x, net.hx(states), weights, net.has_biases, 1, 0.0, net.train, False, False
        )
        outputs.append(output.flatten(0, 1))
        cells += [cell[0, running:] for cell in states[1:]]  # only an LSTM has them
        states = [state[:, :running] for state in states]
    output = torch.cat(outputs)
    finals = [output.index_select(0, steps.last_slots)]
    if cells:
        finals.append(torch.cat(cells[::-1]))
    return output.index_select(0, steps.slots[direction]), finals


def _holding_cells(inputs: Tensor, slots: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """An LSTM's inputs and input weights, with one more feature that is 1 only in the padding.

    That feature shuts the input gate and opens the forget gate, so the cell state of a row that has
    ended reaches the end of the stage unchanged.
    """
    is_padding = inputs.new_ones((len(inputs), 1)).index_fill_(0, slots, 0)
    gates = weight.new_tensor([-_SATURATED, _SATURATED, 0, 0])  # input, forget, cell and output
    column = gates.repeat_interleave(len(weight) // 4)[:, None]
    return torch.cat([inputs, is_padding], 1), torch.cat([weight, column], 1)


def _recurrent(function: Callable[..., Any]) -> Callable[..., Any]:
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def handler(
        input: Any,
        hx: Any,
        params: Sequence[Tensor],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> tuple[Any, ...]:
        if not batch_first or input._moved_by or input.ndim != 3 or len(input._offsets) != 1:
            raise ValueError(
                f"{NEEDS_BATCH_FIRST} It got batch_first={batch_first} and shape {input.shape}."
            )
        net = _Network(function, params, has_biases, num_layers, dropout, train, bidirectional)
        states = list(hx) if function is torch.lstm else [hx]
        run = _packed if input.is_cuda and len(input._values) else _in_stages
        output, rows, finals = run(net, input._values, input._rows()[0].host_lengths(), states)
        # Empty rows did not run, and keep their initial states.
        pairs = zip(states, finals, strict=True)
        return input._like(output), *[x.to(end.dtype).index_copy(1, rows, end) for x, end in pairs]

    return handler


for _function in (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu):
    handles(_function, moved=True)(_recurrent(_function))
