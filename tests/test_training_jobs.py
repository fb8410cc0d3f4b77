"""Whole training jobs, each equal to its padded form in value and gradient."""

import math
import sys
from types import SimpleNamespace

import pytest
from pretrained import downloaded

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.nn.utils import rnn  # noqa: E402
from torch.utils.data import DataLoader  # noqa: E402

import ragged.torch  # noqa: E402
from ragged.torch import RaggedTensor, padded  # noqa: E402

LENGTHS = [5, 0, 1, 9, 3, 0]
TOTAL = sum(LENGTHS)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


def leaf(*shape, device="cpu"):
    return torch.randn(shape, dtype=torch.float64).to(device).requires_grad_()


def rows(data, lengths=LENGTHS):
    return RaggedTensor.from_lengths(data, lengths)


def pad(data, lengths=LENGTHS, fill=0):
    return rnn.pad_sequence(data.split(lengths), batch_first=True, padding_value=fill)


def mask_of(lengths, device):
    return (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).to(device)


def masked_softmax(scores, mask):
    """A finite fill, as -inf would make an empty row NaN."""
    return scores.masked_fill(~mask, -1e30).softmax(1) * mask


def assert_same(ours, theirs, leaves, **tolerance):
    torch.testing.assert_close(ours, theirs, **tolerance)
    upstream = torch.randn(ours.shape, dtype=ours.dtype).to(ours.device)
    got = torch.autograd.grad(ours, leaves, upstream, retain_graph=True)
    wanted = torch.autograd.grad(theirs, leaves, upstream, retain_graph=True)
    assert all(gradient.any() for gradient in wanted)
    torch.testing.assert_close(got, wanted, **tolerance)


def clipped(ratio, advantage):
    return torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)


def test_a_grpo_step_with_gae_and_done_flags(device):
    gamma, lam, vocabulary = 0.99, 0.95, 7
    logits, values = leaf(TOTAL, vocabulary, device=device), leaf(TOTAL, device=device)
    tokens = torch.randint(vocabulary, (TOTAL, 1)).to(device)
    rewards = leaf(TOTAL, device=device).detach()
    old = logits.detach().log_softmax(1).gather(1, tokens)[:, 0] + 0.3 * rewards.flip(0)
    alive = (torch.arange(TOTAL) % 5 != 2).double().to(device)
    acted = (torch.arange(TOTAL) % 4 != 1).to(device)  # none in the row of one token

    def within_groups(scores):
        groups = scores.view(2, 3)
        return ((groups - groups.mean(1, keepdim=True)) / groups.std(1, keepdim=True)).view(-1, 1)

    r, v, keep = rows(rewards), rows(values), rows(alive)
    delta = r + gamma * keep * v.shift_left() - v
    gae = delta.cumsum(dim=1, discount=gamma * lam * keep, reverse=True)
    logp = rows(logits).log_softmax(dim=-1).gather(-1, rows(tokens))[..., 0]
    gain = clipped((logp - rows(old)).exp(), gae.detach() + within_groups(r.sum(dim=1)))
    ours = (0.5 * gae**2 - gain).mean(dim=1, where=rows(acted), fill=0)

    r, v, keep, counted = pad(rewards), pad(values), pad(alive), pad(acted)
    delta = r + gamma * keep * functional.pad(v[:, 1:], (0, 1)) - v
    steps = [torch.zeros_like(delta[:, 0])]
    for t in reversed(range(max(LENGTHS))):
        steps.append(delta[:, t] + gamma * lam * keep[:, t] * steps[-1])
    gae = torch.stack(steps[:0:-1], 1)
    logp = pad(logits).log_softmax(-1).gather(-1, pad(tokens))[..., 0]
    gain = clipped((logp - pad(old)).exp(), gae.detach() + within_groups(r.sum(1)))
    theirs = ((0.5 * gae**2 - gain) * counted).sum(1) / counted.sum(1).clamp(min=1)

    assert_same(ours, theirs, [logits, values])


def test_attention_pooling(device):
    x, query = leaf(TOTAL, 4, device=device), leaf(4, device=device)
    t = rows(x)
    attention = (t @ query).softmax(dim=1)
    weights = masked_softmax(pad(x) @ query, mask_of(LENGTHS, device))
    theirs = (weights[..., None] * pad(x)).sum(1)
    assert_same(t.sum(dim=1, weights=attention), theirs, [x, query])
    assert_same((t * attention[..., None]).sum(dim=1), theirs, [x, query])


def test_maxsim_of_every_query_with_every_document(device):
    sizes = [2, 0, 3]
    documents, queries = leaf(TOTAL, 4, device=device), leaf(sum(sizes), 4, device=device)
    best = (rows(documents) @ queries.T).max(axis=1, fill=0)
    ours = rows(best.T, sizes).sum(dim=1)

    mask = mask_of(LENGTHS, device)
    similar = torch.einsum("qsh,dth->qsdt", pad(queries, sizes), pad(documents))
    best = similar.masked_fill(~mask, -math.inf).max(-1).values
    assert_same(ours, best.where(mask.any(1), 0).sum(1), [documents, queries])


def test_graph_attention_over_csr_neighbours(device):
    nodes = len(LENGTHS)
    x, w, a = leaf(nodes, 3, device=device), leaf(3, 4, device=device), leaf(2, 4, device=device)
    indptr = torch.tensor([0, *LENGTHS]).cumsum(0).to(device)
    indices = torch.randint(nodes, (TOTAL,)).to(device)
    h = x @ w
    source, target = a @ h.T

    neighbours = RaggedTensor(indices, indptr)
    scores = functional.leaky_relu(ragged.take(source, neighbours) + target[:, None], 0.2)
    ours = ragged.embedding_bag(h, neighbours, weights=scores.softmax(dim=1))

    scores = functional.leaky_relu(source[pad(indices)] + target[:, None], 0.2)
    weights = masked_softmax(scores, mask_of(LENGTHS, device))
    assert_same(ours, (weights[..., None] * h[pad(indices)]).sum(1), [x, w, a])


def test_a_weighted_embedding_bag(device):
    table, weights = leaf(7, 4, device=device), leaf(TOTAL, device=device)
    ids = rows(torch.randint(7, (TOTAL,)).to(device))
    ours = ragged.embedding_bag(table, ids, weights=rows(weights))
    assert_same(ours, (table[pad(ids.data)] * pad(weights)[..., None]).sum(1), [table, weights])
    theirs = functional.embedding_bag(
        ids.data, table, ids.offsets[:-1].long(), mode="sum", per_sample_weights=weights
    )
    assert_same(ours, theirs, [table, weights])


def test_a_bidirectional_rnn():
    x = leaf(TOTAL, 3)
    both = nn.LSTM(3, 4, bidirectional=True).double()

    def one_way(steps, suffix):
        names = [name for name, _ in both.named_parameters() if name.endswith("l0")]
        weights = {name: getattr(both, name + suffix) for name in names}
        return torch.func.functional_call(nn.LSTM(3, 4).double(), weights, steps)[0]

    t = rows(x)
    steps = t.to_padded(time_major=True)
    late = padded.shift_sequence(steps, t.lengths)
    y = torch.stack([one_way(steps, ""), one_way(late.flip(0), "_reverse").flip(0)], 1)
    outputs = padded.shift_output(y, t.lengths)
    final = padded.last_output(outputs, t.lengths)

    # PyTorch refuses to pack an empty sequence.
    filled = torch.tensor(LENGTHS) > 0
    packed = rnn.pack_sequence([row for row in x.split(LENGTHS) if len(row)], enforce_sorted=False)
    states, (last, _) = both(packed)
    states = rnn.pad_packed_sequence(states)[0].unflatten(2, (2, 4)).transpose(1, 2)
    assert_same(outputs[:, :, filled], states, [x, *both.parameters()])
    assert_same(final[:, filled], last, [x, *both.parameters()])
    assert not outputs[:, :, ~filled].any() and not final[:, ~filled].any()


def examples(lengths):
    """The first third of each is a prompt, which has no labels."""
    tokens = [torch.randint(50_000, (n,)).tolist() for n in lengths]
    return [
        {"input_ids": ids, "labels": [-100] * (len(ids) // 3) + ids[len(ids) // 3 :]}
        for ids in tokens
    ]


@pytest.mark.parametrize("labelled", [False, True])
def test_packed_inputs_are_those_of_the_flattening_collator(labelled):
    transformers = pytest.importorskip("transformers")
    batch = examples([5, 1, 9, 2])
    if not labelled:
        batch = [{"input_ids": example["input_ids"]} for example in batch]
    fields = ragged.torch.collate(batch)
    ours = ragged.torch.packed_inputs(fields["input_ids"], fields.get("labels"))
    theirs = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)(batch)
    torch.testing.assert_close(ours, {**theirs, "use_cache": False})


def test_padding_free_fine_tuning_from_a_loader_with_workers():
    transformers = pytest.importorskip("transformers")
    model = downloaded(transformers.AutoModelForCausalLM, "distilbert/distilgpt2").eval()
    dataset = examples([5, 0, 9, 3, 1, 7])
    loader = DataLoader(dataset, 3, num_workers=2, collate_fn=ragged.torch.collate)
    for batch, chosen in zip(loader, (dataset[:3], dataset[3:]), strict=True):
        ours = model(**ragged.torch.packed_inputs(batch["input_ids"], batch["labels"]))

        lengths = [len(example["input_ids"]) for example in chosen]
        ids, labels = (
            pad(torch.tensor([x for example in chosen for x in example[name]]), lengths, fill)
            for name, fill in (("input_ids", 0), ("labels", -100))
        )
        mask = mask_of(lengths, "cpu")
        theirs = model(input_ids=ids, labels=labels, attention_mask=mask.long())

        torch.testing.assert_close(ours.logits[0], theirs.logits[mask], rtol=1e-4, atol=1e-3)
        # The lowest layers, whose gradients have passed through all the others.
        lowest = [model.transformer.wpe.weight, *model.transformer.h[0].parameters()]
        assert_same(ours.loss, theirs.loss, lowest, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("version", "warns"), [("4.52.4", True), ("4.53.0.dev0", False)])
def test_packed_inputs_warn_of_an_old_transformers(monkeypatch, recwarn, version, warns):
    monkeypatch.setitem(sys.modules, "transformers", SimpleNamespace(__version__=version))
    ragged.torch.packed_inputs([[2, 7], [5]])
    assert ["4.53 or later" in str(warning.message) for warning in recwarn] == [True] * warns
