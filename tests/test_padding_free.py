"""`padding_free` gives each row what the model gives it alone, or refuses the model."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from pretrained import downloaded

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from by_row import LAYER_LENGTHS, assert_agree, rows_of  # noqa: E402
from torch.nn.utils.rnn import pad_sequence  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

import ragged.torch  # noqa: E402
from ragged.torch import RaggedTensor, padding_free  # noqa: E402

VOCABULARY, WIDTH = 24, 16
# WIDTH tokens in all, so that a pooled output has the shape of one for each token.
LENGTHS = [0, 3, 9, 0, 1, 3, 0]
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 256,
    "initializer_range": 0.3,  # large, so that attention is far from uniform
    **{f"{token}_token_id": 1 for token in ("pad", "bos", "eos")},
}
NARROW = {"intermediate_size": 8}
GROUPED = {**NARROW, "num_key_value_heads": 2, "head_dim": 4}
FAMILIES = {
    "llama": GROUPED,
    "qwen2": {**GROUPED, "use_sliding_window": True, "sliding_window": 2, "max_window_layers": 1},
    "qwen3": GROUPED,
    "mistral": {**GROUPED, "sliding_window": 4},
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "bert": NARROW,
    "roberta": NARROW,
    "modernbert": {**NARROW, "local_attention": 4, "cls_token_id": 2, "sep_token_id": 3},
}
ENCODERS = ("bert", "roberta", "modernbert")
CLOSE = {"rtol": 1e-4, "atol": 1e-4}  # these models compute their norms and losses in float32


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


def tiny(family, head=None, attention=None, **settings):
    """A random model, by default with its language-modelling head."""
    if head is None:
        head = "ForMaskedLM" if family in ENCODERS else "ForCausalLM"
    config = transformers.AutoConfig.for_model(
        family, **SIZES | FAMILIES.get(family, {}) | settings
    )
    auto = getattr(transformers, f"AutoModel{head}")
    # The float64 masks of eager attention overflow in its float32 softmax.
    dtype = torch.float32 if attention == "eager" else torch.float64
    return auto.from_config(config, attn_implementation=attention).to(dtype).eval()


def random_rows(lengths=LENGTHS, below=VOCABULARY):
    return RaggedTensor.from_lengths(torch.randint(below, (sum(lengths),)), lengths)


def labels_for(ids):
    return ids.with_data(torch.randint_like(ids.data, 2).where(ids.data % 4 > 0, -100))


def filled_rows(t):
    return [row for row in rows_of(t) if row.shape[1]]


def padded(t, fill=0):
    return pad_sequence([row[0] for row in filled_rows(t)], batch_first=True, padding_value=fill)


def padded_loss(model, ids, labels):
    mask = padded(torch.ones_like(ids))
    return model(input_ids=padded(ids), attention_mask=mask, labels=padded(labels, -100)).loss


def assert_right(model, ids, labels=None, wrapped=None, tolerances=CLOSE, **inputs):
    """The first output against each row alone, and the loss against the padded batch."""
    output = (wrapped or padding_free(model))(ids, labels=labels, **inputs)
    name = "logits" if "logits" in output else "last_hidden_state"
    assert output[name].lod == ids.lod
    each = {key: filled_rows(x) for key, x in {"input_ids": ids, **inputs}.items()}
    got = filled_rows(output[name])
    wanted = [model(**{key: x[i] for key, x in each.items()})[name] for i in range(len(got))]
    if labels is not None:
        got, wanted = [*got, output.loss], [*wanted, padded_loss(model, ids, labels)]
    assert all(x.isfinite().all() for x in wanted)
    assert_agree(got, wanted, list(model.parameters()), **tolerances)


@pytest.mark.parametrize("family", FAMILIES)
def test_base_models(family):
    assert_right(tiny(family, ""), random_rows())


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("family", FAMILIES)
def test_language_models_with_labels(family, attention):
    ids = random_rows()
    assert_right(tiny(family, attention=attention), ids, labels_for(ids))


@pytest.mark.parametrize("batch", ["one item each", "one huge row", "long rows"])
@pytest.mark.parametrize("family", ["mistral", "roberta"])
def test_batches_of_any_lengths(family, batch):
    ids = random_rows(LAYER_LENGTHS[batch])
    has_loss = family == "roberta" or ids.max_length > 1  # a causal model needs a next token
    assert_right(tiny(family), ids, labels_for(ids) if has_loss else None)


@pytest.mark.parametrize(
    ("family", "head", "settings"),
    [
        ("gpt2", "ForTokenClassification", {}),  # causal, but does not shift its labels
        ("bert", "ForCausalLM", {"is_decoder": True}),
        ("llama", None, {"is_causal": False}),
    ],
)
def test_causality_and_the_shift_of_labels_are_independent(family, head, settings):
    ids = random_rows()
    assert_right(tiny(family, head, **settings), ids, labels_for(ids))


def test_roberta_skips_its_padding_token_when_it_counts_positions():
    assert_right(tiny("roberta"), ragged.torch.tensor([[5, 1, 7, 1], [1, 9, 4]]))


def test_other_inputs_for_each_token():
    ids = random_rows()
    types, positions = random_rows(below=2), ids.positions() + 3
    assert_right(tiny("bert"), ids, token_type_ids=types, position_ids=positions)


@pytest.mark.parametrize("lengths", [[0, 0], []])
def test_a_batch_with_no_tokens(lengths):
    model, ids = tiny("llama"), random_rows(lengths)
    output = padding_free(model)(ids, labels=ids)
    assert output.logits.shape == (len(lengths), None, VOCABULARY) and not len(output.logits.data)
    assert output.loss.isnan()  # as for a padded batch with no label
    output.loss.backward()
    assert not any(x.grad.any() for x in model.parameters())


def test_lists_arrays_and_packs_are_taken():
    wrapped, ids = padding_free(tiny("gpt2")), random_rows()
    wanted = wrapped(ids, labels=ids)
    strided = ids.with_data(ids.data.int().repeat_interleave(2)[::2])
    packs = ids.take(ragged.array([[0, 1, 2], [], [3, 4, 5, 6]]))
    for x in (ids.tolist(), ids.to_array().astype(np.uint16), strided, packs):
        got = wrapped(input_ids=x, labels=x, attention_mask=torch.ones_like(ragged.torch.tensor(x)))
        torch.testing.assert_close((got.loss, got.logits.data), (wanted.loss, wanted.logits.data))
    assert got.logits.lod == packs.lod


def test_outputs_are_right_or_absent():
    model, ids = tiny("bert", ""), random_rows()
    wrapped = padding_free(model)
    output = wrapped(ids, output_hidden_states=True)
    assert list(output) == ["last_hidden_state", "hidden_states"] and output.pooler_output is None
    alone = model(rows_of(ids)[2], output_hidden_states=True).hidden_states
    torch.testing.assert_close([rows_of(x)[2] for x in output.hidden_states], list(alone))
    (only,) = wrapped(ids, return_dict=False)
    torch.testing.assert_close(only.data, output[0].data)


def test_a_loss_for_gradient_accumulation():
    wrapped, ids = padding_free(tiny("llama")), random_rows([4, 0, 3])
    share = wrapped(ids, labels=ids, num_items_in_batch=torch.tensor(20)).loss
    torch.testing.assert_close(share, wrapped(ids, labels=ids).loss * 5 / 20)


def test_a_nan_stays_in_its_row():
    model = tiny("mistral", "")
    wrapped = padding_free(model)
    model.embed_tokens.weight.data[7] = torch.nan
    hidden = wrapped([[2, 3], [7, 4, 5], [6]]).last_hidden_state
    assert [bool(row.isnan().any()) for row in rows_of(hidden)] == [False, True, False]


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("family", ["mistral", "gpt2", "bert"])
def test_gradient_checkpointing_with_dropout(family, reentrant):
    model, batches = tiny(family).train(), [random_rows(), random_rows([8, 8])]
    wrapped, runs = padding_free(model), []
    first_layer = next(x for name, x in model.named_modules() if name.endswith(".0"))
    next(first_layer.children()).register_forward_pre_hook(lambda *_: runs.append(1))

    def gradients():
        torch.manual_seed(0)
        model.zero_grad()
        runs.clear()
        losses = [wrapped(ids, labels=ids).loss for ids in batches]
        (sum(losses) + padded_loss(model, batches[0], batches[0])).backward()
        return [x.grad for x in model.parameters()]

    wanted = gradients()
    model.activation_checkpointing_enable({"use_reentrant": reentrant})
    torch.testing.assert_close(gradients(), wanted)
    assert len(runs) == 6 and model.config._attn_implementation == "sdpa"


def test_attention_dropout_acts_in_training():
    wrapped, ids = padding_free(tiny("llama", attention_dropout=0.5)), random_rows()
    assert not torch.allclose(wrapped(ids).logits.data, wrapped.train()(ids).logits.data)


def test_low_precision_and_inference_mode():
    model, ids = tiny("llama", initializer_range=0.1).float(), random_rows()
    wanted = padding_free(model)(ids).logits.data
    with torch.inference_mode(), torch.autocast("cpu"):
        mixed = padding_free(model)(ids).logits.data
    for got in (mixed, padding_free(model.bfloat16())(ids).logits.data):
        torch.testing.assert_close(got, wanted.bfloat16(), rtol=0, atol=0.05)


@pytest.mark.parametrize("family", ["mistral", "bert"])
def test_no_tensor_has_an_entry_for_each_pair_of_tokens(family):
    sizes = []

    class Sizes(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            sizes.append(result.numel() if torch.is_tensor(result) else 0)
            return result

    wrapped, ids = padding_free(tiny(family, attention="eager")), random_rows([6, 9, 2] * 40)
    with Sizes():
        wrapped(ids, labels=ids).loss.backward()
    assert len(ids.data) * VOCABULARY <= max(sizes) < len(ids.data) ** 2 / 10


def test_wrapping_leaves_the_model_as_it_was():
    model, ids = tiny("gpt2"), torch.tensor([[1, 1, 5, 3], [4, 9, 2, 7]])

    def own_results():
        inputs = {"input_ids": ids, "attention_mask": ids != 1}
        return model.eval()(**inputs).logits, model.generate(**inputs, max_new_tokens=3)

    def count(module, args):
        module.calls += 1 + torch.rand(())

    before = own_results()
    model.train().transformer.h[0].eval()
    model.register_buffer("calls", torch.zeros(()))
    modes, state = [x.training for x in model.modules()], torch.get_rng_state()
    with model.register_forward_pre_hook(count):
        wrapped = padding_free(model)
    assert [x.training for x in model.modules()] == modes and wrapped.training
    assert torch.equal(torch.get_rng_state(), state) and model.calls == 0
    assert all(x.grad is None for x in model.parameters())

    wrapped(random_rows())
    with pytest.raises(IndexError):
        wrapped([[VOCABULARY]])
    assert model.config._attn_implementation == "sdpa"
    torch.testing.assert_close(own_results(), before, rtol=0, atol=0)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_another_thread_may_use_the_model_during_a_call(attention):
    model, ids, other = tiny("mistral", attention=attention), random_rows(), random_rows([7, 2])
    wrapped, got = padding_free(model), []

    def both():
        return padded_loss(model, other, other), wrapped(other).logits.data

    def interrupt(module, args):
        hook.remove()
        with ThreadPoolExecutor(1) as pool:
            got.append(pool.submit(both).result())

    wanted = [both(), wrapped(ids).logits.data]
    hook = model.model.layers[1].register_forward_pre_hook(interrupt)
    got.append(wrapped(ids).logits.data)
    torch.testing.assert_close(got, wanted)
    assert model.config._attn_implementation == attention


def test_copies_work():
    wrapped = padding_free(tiny("llama"))
    for twin in (copy.deepcopy(wrapped), pickle.loads(pickle.dumps(wrapped))):
        assert_right(twin.model, random_rows(), wrapped=twin)


def rope(kind, **settings):
    return {"rope_parameters": {"rope_type": kind, "factor": 2.0, "rope_theta": 1e4, **settings}}


LONG_ROPE = rope(
    "longrope", short_factor=[1.0] * 2, long_factor=[2.0] * 2, original_max_position_embeddings=128
)
EXPERTS = {**GROUPED, "num_local_experts": 2, "num_experts_per_tok": 1}
CHUNKED = {**EXPERTS, "intermediate_size_mlp": 8, "attention_chunk_size": 64, "moe_layers": []}


@pytest.mark.parametrize(
    ("family", "settings", "reason"),
    [
        ("bloom", {}, "AttentionInterface"),
        ("mamba", {}, "leak"),
        # So small that the leak through its convolution is lost in rounding.
        (
            "lfm2",
            {**GROUPED, "full_attn_idxs": [1], "initializer_range": 1e-4},
            "outside attention",
        ),
        ("gemma2", {**GROUPED, "attn_logit_softcapping": 1e4}, "soft-capping"),
        ("gpt_oss", EXPERTS, "sinks"),
        ("llama", rope("dynamic"), "rotary scaling"),
        ("llama", LONG_ROPE, "rotary scaling"),
        ("llama4_text", CHUNKED, "temperature"),
        ("llama4_text", {**CHUNKED, "attn_temperature_tuning": False}, "sliding window"),
        ("t5", {"head": "ForTextEncoding", "d_ff": 8, "d_kv": 4}, "position bias"),
        ("t5", {"head": "", "d_ff": 8, "d_kv": 4}, "one sequence"),
        ("bert", {"head": "ForSequenceClassification", "num_labels": 15}, "base_model"),
        ("llama", {"head": "ForSequenceClassification"}, "base_model"),
    ],
)
def test_models_that_packing_would_make_wrong_are_refused(family, settings, reason):
    model = tiny(family, **settings).float().train()
    attention = model.config._attn_implementation
    with pytest.raises(ValueError, match=reason):
        padding_free(model)
    assert model.config._attn_implementation == attention and model.training


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_model_that_ignores_its_position_ids_is_refused(dtype):
    model = tiny("gpt2").to(dtype)
    model.transformer.wpe.weight.data *= 0.01  # an error that rounding to bfloat16 could explain
    model.transformer.wpe.register_forward_pre_hook(lambda _, x: torch.arange(x[0].shape[1])[None])
    with pytest.raises(ValueError, match="differs by .* position_ids"):
        padding_free(model)


def test_a_mask_that_no_layer_uses_does_not_matter():
    sizes = {"moe_intermediate_size": 8, "shared_expert_intermediate_size": 8, "num_experts": 4}
    model = tiny("qwen2_moe", **GROUPED, **sizes, experts_implementation="eager")
    assert model.config.sliding_window == 0
    assert_right(model, random_rows())


def test_checkpointing_from_outside_is_an_error():
    model = tiny("llama")
    layer = model.model.layers[0]
    layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
    loss = padding_free(model)([[2, 7], [5, 3]], labels=[[2, 7], [5, 3]]).loss
    with pytest.raises(RuntimeError, match="checkpointing_enable"):
        loss.backward()


@pytest.mark.parametrize("kind", ["linear", "yarn"])
def test_fixed_rotary_scaling_is_right(kind):
    assert_right(tiny("llama", max_position_embeddings=8, **rope(kind)), random_rows())


def test_the_advice_for_refused_models_works():
    ids = random_rows([3, 9, 1])
    bloom = tiny("bloom")
    logits = ragged.torch.map_padded(lambda x, mask: bloom(x, attention_mask=mask).logits, ids)
    torch.testing.assert_close(rows_of(logits), [bloom(x).logits for x in rows_of(ids)], **CLOSE)

    bert = tiny("bert", "ForSequenceClassification")
    first = padding_free(bert.base_model)(ids).last_hidden_state.first_valid()
    scores = bert.classifier(bert.base_model.pooler(first[:, None]))
    torch.testing.assert_close(scores, torch.cat([bert(x).logits for x in rows_of(ids)]))


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ({"input_ids": [[0.5]]}, TypeError, "rows of integers"),
        ({"labels": [[2], [7, 5]]}, ValueError, "labels must have one value for each token"),
        ({"labels": torch.tensor([0, 1])}, ValueError, "labels must have one value for each token"),
        ({"attention_mask": [[1, 0], [1]]}, ValueError, "without padding"),
        ({"output_attentions": True}, TypeError, "never formed"),
        ({"use_cache": True}, TypeError, "no cache"),
        ({"logits_to_keep": 1}, TypeError, "last row"),
    ],
)
def test_bad_inputs_are_refused(inputs, error, message):
    with pytest.raises(error, match=message):
        padding_free(tiny("llama"))(**{"input_ids": [[2, 7], [5]], **inputs})


def test_labels_need_a_loss_and_the_model_must_be_from_transformers():
    with pytest.raises(TypeError, match="takes no labels"):
        padding_free(tiny("llama", ""))([[2, 7]], labels=[[2, 7]])
    with pytest.raises(TypeError, match="not a Linear"):
        padding_free(torch.nn.Linear(2, 2))


def test_minilm_on_real_sentences():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = downloaded(transformers.AutoModel, name)
    tokenizer = downloaded(transformers.AutoTokenizer, name)
    texts = ["Hello.", "", "The ferry leaves at nine, unless the fog has not lifted by then."]
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        got = padding_free(model)(**tokenizer(texts)).last_hidden_state
        wanted = model(**inputs).last_hidden_state[inputs["attention_mask"].bool()]
    torch.testing.assert_close(got.data, wanted, **CLOSE)


def test_distilgpt2_in_loss_and_gradients():
    model = downloaded(transformers.AutoModelForCausalLM, "distilbert/distilgpt2")
    lowest = list(model.requires_grad_(False).transformer.h[0].requires_grad_().parameters())
    ids = random_rows([5, 0, 7, 1], below=50_000)
    loss = padding_free(model)(ids, labels=ids).loss
    assert_agree([loss], [padded_loss(model, ids, ids)], lowest, rtol=1e-3, atol=1e-3)


def test_the_wrapper_points_to_the_models_own_attributes():
    wrapped = ragged.torch.padding_free(tiny("bert"))
    with pytest.raises(AttributeError, match=r"use \.model\.save_pretrained"):
        wrapped.save_pretrained("unused")
    with pytest.raises(AttributeError, match="object has no attribute 'mistyped'"):
        wrapped.mistyped()
