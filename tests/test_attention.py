"""Attention, and PyTorch's transformer modules, give what they give on each row alone."""

import pytest

torch = pytest.importorskip("torch")
from by_row import (  # noqa: E402
    LAYER_LENGTHS,
    LENGTHS,
    Batch,
    assert_follows_the_rule,
    gradients,
    rows_of,
)
from torch import nn  # noqa: E402
from torch.nn.attention import SDPBackend, sdpa_kernel  # noqa: E402
from torch.nn.functional import scaled_dot_product_attention as sdpa  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from ragged.torch import RaggedTensor, map_padded  # noqa: E402
from ragged.torch.handlers.attention import attend  # noqa: E402

each_batch = pytest.mark.parametrize("lengths", LAYER_LENGTHS.values(), ids=LAYER_LENGTHS)


def heads(t, count=2):
    return t.unflatten(-1, (count, -1)).transpose(1, 2)


def dense(x):
    return heads(x.matrices.mT)


ATTENTION = {
    "self": lambda x, **how: sdpa(heads(x.t), heads(x.u), x.h.transpose(1, 2), **how),
    "scale": lambda x, **how: sdpa(heads(x.t), heads(x.u), heads(x.t)[..., :3], scale=0.3, **how),
    "no heads": lambda x, **how: sdpa(x.t, x.u, x.t, **how),
    "fewer keys": lambda x, **how: sdpa(x.t, x.u[:, 1::2], x.t[:, 1::2], **how),
    "fewer queries": lambda x, **how: sdpa(heads(x.t[:, 2:]), heads(x.u), heads(x.t), **how),
    "grouped": lambda x, **how: sdpa(
        heads(x.t, 4), heads(x.u[..., :4]), heads(x.t), enable_gqa=True, **how
    ),
    "dense queries": lambda x, **how: sdpa(dense(x), heads(x.t), heads(x.u), **how),
    "dense keys": lambda x, **how: sdpa(heads(x.t), dense(x), dense(x) * 2, **how),
    "shared queries": lambda x, **how: sdpa(x.w[None], x.t, x.u, **how),
    "shared keys": lambda x, **how: sdpa(x.t, x.w, x.table.mT, **how),
}


@each_batch
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("name", ATTENTION)
def test_attention_equals_each_row_alone(name, is_causal, lengths):
    assert_follows_the_rule(lambda x: ATTENTION[name](x, is_causal=is_causal), Batch(lengths))


def windowed(q, k, v, window, is_causal):
    behind = torch.arange(q.shape[-2])[:, None] - torch.arange(k.shape[-2])
    return sdpa(q, k, v, (behind < window) & (behind >= 0 if is_causal else behind > -window))


@each_batch
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("window", [1, 3])
@pytest.mark.parametrize("keys", [slice(None), slice(1, None, 2)])
def test_a_window_limits_how_far_a_query_sees(keys, window, is_causal, lengths):
    def case(x, function=windowed):
        u = x.u if keys == slice(None) else x.u[:, keys]
        return function(heads(x.t), heads(u), heads(u * 2), window=window, is_causal=is_causal)

    assert_follows_the_rule(case, Batch(lengths), lambda x: case(x, attend))


def test_outer_levels_are_kept():
    t = Batch().ragged().t
    nested = RaggedTensor.from_lod(t.data, [[0, 2, 5], t.offsets.tolist()])
    got = sdpa(nested, nested, nested)
    assert got.lod == nested.lod
    torch.testing.assert_close(got.data, sdpa(t, t, t).data)


def test_dropout_drops_weights_and_rescales_the_rest():
    torch.manual_seed(0)
    zeros = RaggedTensor.from_lengths(torch.zeros(1400, 4), [4, 3] * 200)
    one_hot = zeros.with_data(torch.eye(4)[[0, 1, 2, 3, 0, 1, 2] * 200])
    weights = sdpa(zeros, zeros, one_hot, dropout_p=0.5)
    assert weights[::2].data.unique().tolist() == [0, 0.5]
    assert weights[1::2].data.unique().tolist() == pytest.approx([0, 2 / 3])


def test_memory_follows_the_rows_own_needs():
    x = torch.ones(2000, 8, requires_grad=True)
    t, saved = RaggedTensor.from_lengths(x, [1000] + [1, 3] * 250), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.numel()), lambda x: x):
        sdpa(t, t, t)
    assert 3 * x.numel() < sum(saved) < 5 * x.numel()  # the three inputs and the result


SIZES = {"d_model": 8, "nhead": 2, "dim_feedforward": 12, "dropout": 0.0, "batch_first": True}


def multi_head(**options):
    return nn.MultiheadAttention(8, 2, **{"batch_first": True} | options)


def encoder(**options):
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(**SIZES | options), 2, nn.LayerNorm(8))


def decoder():
    return nn.TransformerDecoder(nn.TransformerDecoderLayer(**SIZES, norm_first=True), 2)


def causal_mask(t):
    """PyTorch wants a mask beside is_causal, but a ragged tensor needs none."""
    if not isinstance(t, RaggedTensor):
        return torch.ones(t.shape[1], t.shape[1], dtype=torch.bool).triu(1)


# A function that makes each module, and one that calls it.
MODULES = {
    "self-attention": (multi_head, lambda m, x: m(x.t, x.t, x.t)[0]),
    "kdim and vdim": (
        lambda: multi_head(kdim=3, vdim=5, bias=False),
        lambda m, x: m(x.t, x.u[:, :2, :3], x.t[:, :2, 3:])[0],
    ),
    "extra keys": (
        lambda: multi_head(add_bias_kv=True, add_zero_attn=True),
        lambda m, x: m(x.t, x.u[:, 1:], x.t[:, 1:])[0],
    ),
    "pooling": (
        lambda: multi_head(add_bias_kv=True),
        lambda m, x: m(x.row[:, None], x.t, x.u)[0],
    ),
    "encoder": (encoder, lambda m, x: m(x.t)),
    "causal encoder": (encoder, lambda m, x: m(x.t, causal_mask(x.t), is_causal=True)),
    "dense memory": (
        decoder,
        lambda m, x: m(x.t, x.matrices.mT, causal_mask(x.t), tgt_is_causal=True),
    ),
    "transformer": (
        lambda: nn.Transformer(num_encoder_layers=1, num_decoder_layers=1, **SIZES),
        lambda m, x: m(x.u[:, :3], x.t, tgt_mask=causal_mask(x.t), tgt_is_causal=True),
    ),
}


def module_case(name, batch, training=True):
    """The case for one of MODULES, with random parameters, which join the leaves of `batch`."""
    torch.manual_seed(0)
    make, call = MODULES[name]
    module = make().to(batch.flat["t"]).train(training)
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=0.5)
    batch.leaves += module.parameters()

    def case(x):
        if torch.is_tensor(x.t) and not x.t.shape[1] and name != "pooling":
            return x.t  # PyTorch's modules raise on a sequence with no steps
        return call(module, x)

    return case


@each_batch
@pytest.mark.parametrize("name", MODULES)
def test_modules_equal_each_row_alone(name, lengths):
    batch = Batch(lengths)
    assert_follows_the_rule(module_case(name, batch), batch)


def assert_values_follow_the_rule(case, batch, function, **tolerances):
    wanted = [case(row) for row in batch.each_row()]
    torch.testing.assert_close(rows_of(function(batch.ragged())), wanted, **tolerances)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", MODULES)
def test_modules_in_evaluation(name, mode):
    batch = Batch()
    case = module_case(name, batch, training=False)
    assert_values_follow_the_rule(case, batch, mode()(case))


def test_attention_dropout_is_only_for_training_and_weights_are_none():
    module, t = multi_head(dropout=1.0).double(), Batch().ragged().t
    result, weights = module(t, t, t)
    assert weights is None and not result.data.any()
    assert module.eval()(t, t, t)[0].data.all()


def any_case(name, batch):
    return ATTENTION.get(name) or module_case(name, batch)


@pytest.mark.parametrize("name", ATTENTION | MODULES)
def test_a_batch_with_no_rows(name):
    empty, other = Batch([]), Batch()
    got = any_case(name, empty)(empty.ragged())
    assert got.shape == (0, *any_case(name, other)(other.ragged()).shape[1:])
    assert not any(
        x.any()
        for x in gradients([got.data if isinstance(got, RaggedTensor) else got], empty.leaves)
    )


@pytest.mark.parametrize("name", ATTENTION | MODULES)
def test_a_nan_stays_in_its_row(name):
    def later_rows(first_value):
        batch = Batch()
        case, flat = any_case(name, batch), [batch.flat["t"], batch.flat["u"]]
        for x in flat:
            x.data[: LENGTHS[0]] = first_value
        rows = rows_of(case(batch.ragged()))
        return rows[0], [*rows[1:], *(x[LENGTHS[0] :] for x in gradients(rows, flat))]

    (spoiled, others), (clean, wanted) = later_rows(torch.nan), later_rows(1.0)
    torch.testing.assert_close(others, wanted)
    assert not torch.equal(spoiled, clean)  # PyTorch's CPU kernel may give zeros for a NaN query


def test_checkpointing():
    batch = Batch()
    case = module_case("transformer", batch)
    assert_follows_the_rule(case, batch, lambda x: checkpoint(case, x, use_reentrant=False))


@pytest.mark.parametrize("name", ["fewer keys", "dense queries", "extra keys"])
def test_autocast(name):
    batch = Batch(dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        case = any_case(name, batch)
        assert_values_follow_the_rule(case, batch, case, atol=0.1, rtol=0.05, check_dtype=False)
        assert case(batch.ragged()).dtype == torch.bfloat16


def test_compiled_code_stays_right():
    batch = Batch()
    module = module_case("self-attention", batch, training=False)

    def case(x):
        return module(x), sdpa(x.t, x.u, x.t) * 2

    torch.compiler.reset()
    assert_follows_the_rule(case, batch, torch.compile(case, backend="eager"))


def test_second_derivatives_and_torch_func():
    t = Batch().ragged().t[..., :2]

    def loss(x):
        rows = t.with_data(x)
        return sdpa(rows, rows, rows).data.square().sum()

    x = t.data.detach().requires_grad_()
    with sdpa_kernel(SDPBackend.MATH):  # PyTorch's fused kernels have no second derivative
        assert torch.autograd.gradgradcheck(loss, x, fast_mode=True)
        torch.testing.assert_close(torch.func.grad(loss)(x), torch.autograd.grad(loss(x), x)[0])


def test_a_few_short_rows_do_not_cause_long_rows_to_be_copied():
    lengths, addresses = [300, 50, 250, 52], []
    t = RaggedTensor.from_lengths(torch.ones(sum(lengths)), lengths)
    map_padded(lambda x, _: addresses.append(x.data_ptr()) or x, t)
    assert addresses == [row.data_ptr() for row in t.data.split(lengths)]


@pytest.mark.cuda
@pytest.mark.torch_cuda
def test_classes_on_a_gpu():
    batch = Batch(device="cuda:0")
    assert_follows_the_rule(lambda x: ATTENTION["fewer keys"](x, is_causal=True), batch)


def test_mistakes_are_named():
    x = Batch(dtype=torch.float32).ragged()
    t, square, padding = x.t, torch.zeros(5, 5), ~x.t.to_mask()
    for call in (
        lambda: sdpa(t, t, t, square),
        lambda: multi_head()(t, t, t, attn_mask=square),
        lambda: encoder()(t, square),
        lambda: encoder()(t, src_key_padding_mask=padding),
        lambda: encoder().eval()(t, src_key_padding_mask=padding),
        lambda: decoder()(t, t, memory_key_padding_mask=padding),
    ):
        with pytest.raises(TypeError, match="takes no .*mask.*map_padded"):
            call()
    for call, message in (
        (lambda: multi_head(batch_first=False)(t, t, t), "batch_first=True"),
        (lambda: nn.TransformerEncoderLayer(8, 2, 4)(t), "batch_first=True"),
        (lambda: multi_head()(x.h, x.h, x.h), r"shape \(B, None, E\)"),
        (lambda: multi_head()(t[..., :4], t, t), "size 8, not 4"),
        (lambda: multi_head(add_zero_attn=True)(t, t, t, is_causal=True), "map_padded"),
        (lambda: sdpa(x.h, x.h, x.h), r"transpose\(1, 2\)"),
        (lambda: sdpa(t, t, t[:, 1:]), "keys and values, needs equal lengths"),
        (lambda: sdpa(t, t[1:], t[1:]), "equally many rows"),
        (lambda: sdpa(t, t, x.matrices), "both ragged or both dense"),
        (lambda: sdpa(x.matrices.mT[1:], t, t), "one entry for each row"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_the_advice_for_masks_works():
    module = multi_head().double()

    def not_ahead(x, real):
        return module(x, x, x, key_padding_mask=~real, attn_mask=causal_mask(x))[0]

    t = Batch().ragged().t
    wanted = module(t, t, t, is_causal=True)[0]
    torch.testing.assert_close(map_padded(not_ahead, t).data, wanted.data)
