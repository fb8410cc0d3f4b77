"""A speech model's training step: two convolutions, a two-layer BiLSTM and the CTC loss.

Jagged tensors are left out, because they have no convolution, LSTM or CTC loss.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from ragged.torch import RaggedTensor

FEATURES, WIDTH, CLASSES, LAYERS = 80, 128, 32, 2


class Recogniser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            [nn.Conv1d(FEATURES, WIDTH, 5, 2, 2), nn.Conv1d(WIDTH, WIDTH, 3, 1, 1)]
        )
        self.lstm = nn.LSTM(WIDTH, WIDTH, LAYERS, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * WIDTH, CLASSES)

    def forward(self, frames: Tensor) -> Tensor:
        """Log probabilities for a ragged batch, or for a dense one with no padding."""
        x = frames.transpose(1, 2)
        for convolution in self.convolutions:
            x = convolution(x).relu()
        return self.head(self.lstm(x.transpose(1, 2))[0]).log_softmax(-1)

    def padded(self, frames: Tensor, steps: Tensor) -> Tensor:
        """The same for a padded batch, time-major. `steps` are the lengths after the stride.

        Each direction is a dense pass, which on the CPU is quicker than a ``PackedSequence``.
        """
        first, second = self.convolutions
        x = first(frames.transpose(1, 2)).relu()
        time, rows = torch.arange(x.shape[2])[:, None], len(steps)
        is_real = time < steps
        x = second(x * is_real.T[:, None]).relu().permute(2, 0, 1).contiguous()
        mirror = (torch.where(is_real, steps - 1 - time, time) * rows + torch.arange(rows)).ravel()
        zeros = [x.new_zeros(1, rows, WIDTH)] * 2

        def reverse(y: Tensor) -> Tensor:
            return y.flatten(0, 1).index_select(0, mirror).view_as(y)

        def one_pass(y: Tensor, weights: list[nn.Parameter]) -> Tensor:
            return torch.lstm(y, zeros, weights, True, 1, 0.0, True, False, False)[0]

        weights = self.lstm.all_weights
        for ahead, behind in zip(weights[::2], weights[1::2], strict=True):
            x = torch.cat([one_pass(x, ahead), reverse(one_pass(reverse(x), behind))], 2)
        return self.head(x).log_softmax(-1)


def training_step(scale: float) -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(np.log(200), 0.7, max(round(32 * scale), 2)).astype(np.int64) + 12
    frame_counts, label_counts = torch.from_numpy(lengths), torch.from_numpy(lengths // 12)
    torch.manual_seed(0)
    frames = torch.randn(int(frame_counts.sum()), FEATURES)
    labels = torch.randint(1, CLASSES, (int(label_counts.sum()),))
    model = Recogniser()

    def ours() -> Tensor:
        log_probs = model(RaggedTensor.from_lengths(frames, frame_counts))
        targets = RaggedTensor.from_lengths(labels, label_counts)
        return functional.ctc_loss(log_probs, targets, None, None)

    def padded() -> Tensor:
        batch = pad_sequence(list(frames.split(frame_counts.tolist())), batch_first=True)
        steps = (frame_counts + 1) // 2
        return functional.ctc_loss(model.padded(batch, steps), labels, steps, label_counts)

    def loop() -> Tensor:
        rows = [model(row[None])[0] for row in frames.split(frame_counts.tolist())]
        steps = (frame_counts + 1) // 2
        return functional.ctc_loss(pad_sequence(rows), labels, steps, label_counts)

    def trained(loss_of: Callable[[], Tensor]) -> Callable[[], Tensor]:
        def step() -> Tensor:
            model.zero_grad()
            loss = loss_of()
            loss.backward()
            return loss.detach()

        return step

    return {
        "ragged": trained(ours),
        "padded": trained(padded),
        "loop": trained(loop),
        "share": lambda: float(lengths.mean() / lengths.max()),
    }


CASES: dict[str, Callable[[float], dict[str, Callable[[], object]]]] = {
    "Convolution, BiLSTM and CTC, training": training_step,
}
