"""Convolutions, pooling, normalisation, recurrent layers and CTC, against each row alone."""

import copy
import itertools

import numpy as np
import pytest

torch = pytest.importorskip("torch")
from by_row import LAYER_LENGTHS, Batch, assert_agree, assert_one_graph, rows_of  # noqa: E402
from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

import ragged  # noqa: E402
from ragged.torch import RaggedTensor  # noqa: E402
from ragged.torch.handlers import recurrent  # noqa: E402
from ragged.torch.time_steps import TimeSteps  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "ignore:Using padding='same' with even", "ignore:LSTM with projections is not supported"
)
every_batch = pytest.mark.parametrize("lengths", LAYER_LENGTHS.values(), ids=LAYER_LENGTHS)


def seeded(layer):
    """`layer` in float64, with parameters that are neither 0 nor 1."""
    torch.manual_seed(0)
    for parameter in layer.double().parameters():
        nn.init.uniform_(parameter, -0.4, 0.4)
    return layer


SLIDING = {
    "conv": nn.Conv1d(8, 6, 3),
    "strided conv": nn.Conv1d(8, 6, 3, stride=2, padding=3, dilation=2, groups=2),
    "conv with wide padding": nn.Conv1d(8, 6, 1, stride=3, padding=2),
    "same conv": nn.Conv1d(8, 8, 4, padding="same", groups=8, bias=False),
    "valid conv": nn.Conv1d(8, 6, 2, padding="valid"),
    "transposed conv": nn.ConvTranspose1d(8, 6, 3, 3, 1, output_padding=2, groups=2, dilation=2),
    "cropped transposed conv": nn.ConvTranspose1d(8, 6, 2, stride=2, padding=3),
    "max": nn.MaxPool1d(2),
    "dilated max": nn.MaxPool1d(3, 2, 1, dilation=2, ceil_mode=True),
    "average": nn.AvgPool1d(3, 2, 1),
    "average of real items": nn.AvgPool1d(4, 3, 2, ceil_mode=True, count_include_pad=False),
}
NORMS = {"group": nn.GroupNorm(2, 8), "instance": nn.InstanceNorm1d(8, affine=True)}
RECURRENT = {
    "lstm": nn.LSTM(8, 5, batch_first=True),
    "deep lstm": nn.LSTM(8, 5, 2, batch_first=True, bidirectional=True, proj_size=3),
    "gru": nn.GRU(8, 5, batch_first=True, bidirectional=True, bias=False),
    "tanh": nn.RNN(8, 5, 2, batch_first=True),
    "relu": nn.RNN(8, 5, nonlinearity="relu", batch_first=True, bidirectional=True),
}
LAYERS = {name: seeded(layer) for name, layer in (SLIDING | NORMS | RECURRENT).items()}


def on_items(layer, t):
    """The layer's output for each item, from and to shape (B, steps, C)."""
    return layer(t)[0] if isinstance(layer, nn.RNNBase) else layer(t.mT).mT


def slid_alone(layer, row):
    """PyTorch's result for one row, or no steps where it refuses the row as too short."""
    if row.shape[2]:
        try:
            return layer(row)
        except RuntimeError as error:
            assert any(x in str(error) for x in ("too small", "greater than", "output size"))
    return layer(F.pad(row, (0, 20)))[..., :0]


def assert_slides_alone(layer, batch):
    got = rows_of(layer(batch.ragged().t.mT))
    wanted = [slid_alone(layer, x.t.mT) for x in batch.each_row()]
    assert_agree(got, wanted, [batch.flat["t"], *layer.parameters()])


@every_batch
@pytest.mark.parametrize("name", SLIDING)
def test_sliding_layers(name, lengths):
    assert_slides_alone(LAYERS[name], Batch(lengths))


def test_pooling_in_every_small_geometry():
    batch = Batch([1, 2, 3, 4, 5, 0, 7])
    for size, stride, padding, ceil in itertools.product((1, 2, 4), (1, 3), (0, 1, 2), (0, 1)):
        if 2 * padding <= size:
            options = {"stride": stride, "padding": padding, "ceil_mode": bool(ceil)}
            assert_slides_alone(nn.MaxPool1d(size, **options), batch)
            for counted in (False, True):
                assert_slides_alone(nn.AvgPool1d(size, **options, count_include_pad=counted), batch)


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_padding_modes(mode):
    layer = seeded(nn.Conv1d(8, 6, 5, padding=2, padding_mode=mode))
    assert_slides_alone(layer, Batch([3, 9, 4]))
    with pytest.raises(RuntimeError, match="too short"):
        layer(Batch([3, 0]).ragged().t.mT)


@pytest.mark.parametrize(
    "pool",
    [
        nn.MaxPool1d(3, 2, 1, return_indices=True),
        nn.AdaptiveMaxPool1d(1, return_indices=True),
        lambda x: [nn.AdaptiveMaxPool1d(1)(x.relu())],  # with ties
        lambda x: [nn.AdaptiveAvgPool1d(1)(x)],
    ],
)
def test_indices_and_adaptive_pooling(pool):
    batch = Batch(LAYER_LENGTHS["one huge row"])
    got = [row for x in pool(batch.ragged().t.mT) for row in rows_of(x)]
    by_row = [pool(x.t.mT) for x in batch.each_row()]
    assert_agree(got, [row for x in zip(*by_row, strict=True) for row in x], batch.leaves)


def test_results_of_equal_lengths_share_their_offsets():
    x = Batch().ragged().t.mT
    assert LAYERS["same conv"](x)._offsets[0] is x._offsets[0]
    shortcut, main = nn.Conv1d(8, 8, 1, 2).double()(x), nn.Conv1d(8, 8, 3, 2, 1).double()(x)
    assert shortcut._offsets[0] is main._offsets[0]
    assert (shortcut + main).lengths.tolist() == [2, 0, 3, 1, 1]


@every_batch
@pytest.mark.parametrize("name", NORMS)
def test_norms_of_each_row(name, lengths):
    batch, layer = Batch(lengths), LAYERS[name]

    def alone(row):  # repeating a row keeps its statistics, and PyTorch refuses a single item
        return layer(row.repeat(1, 1, 2))[..., : row.shape[2]] if row.shape[2] else row

    wanted = [alone(x.t.mT) for x in batch.each_row()]
    got = rows_of(layer(batch.ragged().t.mT))
    assert_agree(got, wanted, [batch.flat["t"], *layer.parameters()])


@every_batch
def test_batch_norm_is_that_of_the_rows_end_to_end(lengths):
    batch, layer = Batch(lengths), seeded(nn.BatchNorm1d(8))
    twin = copy.deepcopy(layer)
    twin.weight, twin.bias = layer.weight, layer.bias
    for training in (True, False):
        got = layer.train(training)(batch.ragged().t.mT)
        wanted = twin.train(training)(batch.flat["t"].T[None]).split(lengths, 2)
        assert_agree(rows_of(got), list(wanted), [batch.flat["t"], *layer.parameters()])
        torch.testing.assert_close(layer.state_dict(), twin.state_dict())


def test_instance_norm_tracks_rows_of_two_items_or_more():
    batch, layer = Batch(), nn.InstanceNorm1d(8, track_running_stats=True).double()
    twins = [copy.deepcopy(layer) for n in batch.lengths if n > 1]
    for twin, row in zip(twins, [x.t for x in batch.each_row() if x.t.shape[1] > 1], strict=True):
        twin(row.mT)
    layer(batch.ragged().t.mT)
    layer(Batch([0, 1]).ragged().t.mT)
    for name in ("running_mean", "running_var"):
        wanted = torch.stack([getattr(twin, name) for twin in twins]).mean(0)
        torch.testing.assert_close(getattr(layer, name), wanted)
    wanted = layer.eval()(batch.flat["t"].T).T
    torch.testing.assert_close(layer(batch.ragged().t.mT).data, wanted)


def test_group_norm_and_adaptive_pooling_join_a_compiled_graph():
    layers = [LAYERS["group"], nn.AdaptiveAvgPool1d(1)]
    assert_one_graph([lambda x, layer=layer: layer(x.t.mT) for layer in layers])


def assert_recurs_alone(layer, batch, **tolerances):
    is_lstm, flat = isinstance(layer, nn.LSTM), batch.flat["t"]
    shape = layer.num_layers * (1 + layer.bidirectional), len(batch.lengths)
    sizes = [layer.proj_size or 5, 5] if is_lstm else [5]
    initial = [torch.randn(*shape, n, dtype=flat.dtype, requires_grad=True) for n in sizes]

    def run(x, states):
        output, final = layer(x, tuple(states) if is_lstm else states[0])
        return output, *(final if is_lstm else [final])

    output, *finals = run(batch.ragged().t, initial)
    got, wanted = [], []
    for i, (row, x) in enumerate(zip(rows_of(output), batch.each_row(), strict=True)):
        got += [row, *[state[:, i : i + 1] for state in finals]]
        own = [state[:, i : i + 1] for state in initial]
        no_steps = flat.new_zeros(1, 0, sizes[0] * (1 + layer.bidirectional))
        wanted += run(x.t, own) if x.t.shape[1] else [no_steps, *own]
    assert_agree(got, wanted, [flat, *initial, *layer.parameters()], **tolerances)


@every_batch
@pytest.mark.parametrize("name", RECURRENT)
def test_recurrent_layers(name, lengths):
    assert_recurs_alone(LAYERS[name], Batch(lengths))


def test_the_float32_lstm_which_has_a_kernel_of_its_own():
    layer = seeded(nn.LSTM(8, 5, 2, batch_first=True, bidirectional=True)).float()
    batch = Batch(LAYER_LENGTHS["one huge row"], dtype=torch.float32)
    assert_recurs_alone(layer, batch, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", RECURRENT)
def test_the_packed_call_that_a_gpu_makes(name, monkeypatch):
    monkeypatch.setattr(recurrent, "_in_stages", recurrent._packed)
    assert_recurs_alone(LAYERS[name], Batch(LAYER_LENGTHS["empty rows"]))


def test_dropout_acts_between_layers_and_only_in_training():
    layer = seeded(nn.GRU(8, 5, 2, batch_first=True, dropout=1.0))  # which drops everything
    for training in (True, False):
        assert_recurs_alone(layer.train(training), Batch())


def test_stages_hold_little_padding():
    lengths = np.append(np.random.default_rng(0).lognormal(2, 1, 3000).astype(int), 5000)
    steps = TimeSteps(lengths, torch.device("cpu"), 128)
    assert steps.size < 1.2 * lengths.sum() and len(steps.batch_sizes) == 5000
    assert len(steps.shapes) < len(set(lengths))


@pytest.mark.parametrize("name", LAYERS)
def test_a_batch_with_no_rows(name):
    got = on_items(LAYERS[name], Batch([]).ragged().t)
    assert got.shape == (0, None, on_items(LAYERS[name], torch.ones(1, 9, 8).double()).shape[2])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", LAYERS)
def test_nan_stays_in_its_row(name, dtype):
    layer, results = copy.deepcopy(LAYERS[name]).to(dtype), []
    for value in (0, torch.nan):
        t = Batch([7, 6, 9, 1], dtype=dtype).ragged().t
        t.data.data[7:13] = value
        output = on_items(layer, t)
        (gradient,) = torch.autograd.grad(output.data.square().sum(), t.data)
        results.append([x[[0, 2, 3]].data for x in (output, t.with_data(gradient))])
    assert output[1].isnan().any()
    torch.testing.assert_close(*results)


def labels_for(lengths):
    return ragged.torch.tensor([[1 + i % 7 for i in range(n)] for n in lengths], torch.int32)


@every_batch
@pytest.mark.parametrize("zero_infinity", [False, True])
def test_ctc_loss(lengths, zero_infinity):
    batch, sizes = Batch(lengths), [(n + i % 3) // 2 for i, n in enumerate(lengths)]
    log_probs, targets = batch.ragged().t.log_softmax(-1), labels_for(sizes)
    for reduction, join in (("none", torch.cat), ("sum", sum), ("mean", lambda x: sum(x) / len(x))):
        loss = nn.CTCLoss(reduction=reduction, zero_infinity=zero_infinity)
        alone = [  # PyTorch needs at least one step, even where it reads none
            loss(F.pad(x, (0, 0, 0, 1))[:, None], F.pad(y, (0, 1))[None], [len(x)], [len(y)])
            for x, y in zip(log_probs.unbind(), targets.unbind(), strict=True)
        ]
        assert_agree([loss(log_probs, targets, None, None)], [join(alone)], batch.leaves)


def test_ctc_loss_takes_pytorchs_forms_of_its_arguments():
    batch, targets = Batch([5, 9, 4]), labels_for([2, 4, 1])
    x, steps, sizes = batch.ragged().t.log_softmax(-1), torch.tensor([5, 7, 3]), (2, 3, 1)
    dense = x.to_padded(time_major=True)
    wanted = F.ctc_loss(dense, targets.to_padded(), steps, torch.tensor(sizes), blank=7)
    joined = targets.head(list(sizes)).data
    pairs = [(x.transpose(0, 1), targets), (dense, targets), (x, targets.to_padded()), (x, joined)]
    for pair in pairs:
        assert_agree([F.ctc_loss(*pair, steps, sizes, blank=7)], [wanted], batch.leaves)
    assert F.ctc_loss(x[:0], targets[:0], None, None, reduction="none").shape == (0,)


class Recogniser(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv1d(8, 6, 3, 2, 1), nn.GroupNorm(2, 6), nn.GELU(), nn.MaxPool1d(3, 1, 1)
        )
        self.lstm = nn.LSTM(6, 5, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(10, 8)

    def forward(self, frames, targets):
        log_probs = self.head(self.lstm(self.front(frames.mT).mT)[0]).log_softmax(-1)
        is_ragged = isinstance(frames, RaggedTensor)
        lengths = (None, None) if is_ragged else ([log_probs.shape[1]], [targets.shape[1]])
        return F.ctc_loss(log_probs.transpose(0, 1), targets, *lengths, reduction="none")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: lambda *x: checkpoint(model, *x, use_reentrant=False),
        lambda model: torch.compile(model, backend="eager"),
    ],
    ids=["eager", "checkpoint", "compiled"],
)
def test_a_model_from_frames_to_loss(wrap):
    model, batch, targets = seeded(Recogniser()), Batch([9, 60, 1, 14]), labels_for([2, 9, 0, 5])
    with torch.inference_mode():  # whatever this caches must also serve for training
        inferred = model(frames := batch.ragged().t, targets)
    pairs = zip(batch.each_row(), targets.unbind(), strict=True)
    wanted = torch.cat([model(x.t, y[None]) for x, y in pairs])
    torch.testing.assert_close(inferred, wanted)
    frames = frames.with_data(batch.flat["t"])
    assert_agree([wrap(model)(frames, targets)], [wanted], [frames.data, *model.parameters()])


@pytest.mark.parametrize("name", LAYERS)
def test_autocast(name):
    layer, batch = copy.deepcopy(LAYERS[name]).float(), Batch([9, 7], dtype=torch.float32)
    # oneDNN has no bfloat16 LSTM on older processors.
    with torch.autocast("cpu"), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        got = rows_of(on_items(layer, batch.ragged().t))
        wanted = [on_items(layer, x.t) for x in batch.each_row()]
    assert_agree(got, wanted, batch.leaves, rtol=0.05, atol=0.05)


@pytest.mark.torch_cuda
def test_pooling_and_norms_on_a_gpu():
    for layer in (LAYERS["dilated max"], LAYERS["average of real items"], LAYERS["group"]):
        on_gpu, on_cpu = Batch(device="cuda").ragged().t, Batch().ragged().t
        got = on_items(copy.deepcopy(layer).cuda(), on_gpu)
        assert got.is_cuda
        torch.testing.assert_close(got.cpu().to_padded(), on_items(layer, on_cpu).to_padded())


def test_mistakes_are_named():
    t, targets = Batch().ragged().t, labels_for([1, 0, 2, 1, 1])
    for layer in (LAYERS["conv"], LAYERS["max"], LAYERS["group"], nn.BatchNorm1d(8)):
        with pytest.raises(ValueError, match=r"pass t.transpose\(1, 2\)"):
            layer(t)
    for kind, x in itertools.product((nn.LSTM, nn.GRU, nn.RNN), (t, t.transpose(0, 1))):
        with pytest.raises(ValueError, match="batch_first=True"):
            kind(8, 5).double()(x)
    with pytest.raises(ValueError, match="only to one step"):
        nn.AdaptiveAvgPool1d(2)(t.mT)
    with pytest.raises(ValueError, match="stride must be"):
        F.avg_pool1d(t.mT, 2, 0)
    with pytest.raises(ValueError, match="Pass None"):
        F.ctc_loss(t, targets, [3, 1, 5, 1, 2], None)
    with pytest.raises(ValueError, match=r"\(B, None, C\)"):
        F.ctc_loss(t.mT, targets, None, None)
    with pytest.raises(TypeError, match="needs target_lengths"):
        F.ctc_loss(t, targets.to_padded(), None, None)
