"""Records a release in tests/data, for test_compatibility.py to check later code against.

    PYTHONPATH=CHECKOUT python tests/record_release.py NAME

CHECKOUT is the release's source, and NAME the new folder. It gets:

- signatures.json: every public name, with its parameters if it can be called.
- tensor-calls.json: the PyTorch calls that a `RaggedTensor` took, with a digest of each result.
- Files, pickles and folders of shards, written from `examples()`.
"""

import argparse
import importlib
import inspect
import json
import os
import pickle
import re
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np

import ragged

DATA = Path(__file__).absolute().parent / "data"


def parameters(thing):
    """The signature's parts, such as ``["rows", "*", "levels=None"]``, or None if it has none."""
    try:
        signature = inspect.signature(thing)
    except (TypeError, ValueError):
        return None
    parts, previous = [], None
    for each in signature.parameters.values():
        if previous == each.POSITIONAL_ONLY != each.kind:
            parts.append("/")
        if each.kind == each.KEYWORD_ONLY and previous not in (each.kind, each.VAR_POSITIONAL):
            parts.append("*")
        parts.append(str(each.replace(annotation=each.empty)))
        previous = each.kind
    return [*parts, "/"] if previous == inspect.Parameter.POSITIONAL_ONLY else parts


def public(name, thing):
    """Yield `thing` and each public thing inside it, with their dotted names."""
    yield name, thing
    if inspect.ismodule(thing):
        for inner in thing.__all__:
            yield from public(f"{name}.{inner}", getattr(thing, inner))
    elif inspect.isclass(thing):
        ours = [base for base in thing.__mro__ if base.__module__.startswith("ragged")]
        for inner in sorted({inner for base in ours for inner in vars(base)}):
            member = getattr(thing, inner, None)
            is_operator = inner.endswith("__") and inspect.isfunction(member)
            if inner[0] != "_" or (is_operator and inner not in NOT_CALLED_BY_USERS):
                yield f"{name}.{inner}", member


NOT_CALLED_BY_USERS = {
    "__init__", "__new__", "__del__", "__reduce__", "__reduce_ex__", "__getnewargs__",
    "__getattr__", "__setattr__",
}  # fmt: skip

# Each is tried on each PyTorch function and each method, with `v`, `t` and `ids` in turn as `x`.
ARGUMENTS = [
    "x", "x, x", "x, x, x", "x, 1", "x, -1", "x, 1, 2", "x, dim=1", "x, dim=-1", "x, axis=1",
    "x, dim=1, keepdim=True", "x, 1, dim=1", "x, matrix", "x, (2,)", "x, x > 0.5, 0",
    "x > 0.5, x, x", "x, -1, ids[..., None]", "[x, x]", "[x, x], 1", "[x, x], -1",
]  # fmt: skip


def tensor_digest(call):
    """Run `call`, and return the shape and a checksum of each tensor or number in its result."""
    import torch

    import ragged.torch

    def rows(data):
        return ragged.torch.RaggedTensor(torch.tensor(data), [0, 2, 3, 6])

    names = {
        "torch": torch,
        "t": rows([0.7, 0.2, 0.4, 0.6, 0.9, 0.1]),
        "v": rows([[0.7, 0.3], [0.2, 0.8], [0.4, 0.45], [0.6, 0.15], [0.9, 0.35], [0.1, 0.55]]),
        "ids": rows([1, 0, 0, 1, 1, 0]),
        "matrix": torch.tensor([[1.0, 2.0], [3.0, 5.0]]),
    }

    def digest(x):
        if isinstance(x, (tuple, list)):
            return [part for each in x for part in digest(each)]
        if isinstance(x, (int, float)):
            return [["number", float(x)]]
        if not isinstance(x, (torch.Tensor, ragged.torch.RaggedTensor)) or getattr(
            x, "is_nested", False
        ):
            return []
        flat = x.data.detach().double().nan_to_num(11, 12, 13).flatten()
        checksum = float(flat @ torch.arange(1.0, len(flat) + 1).double())
        return [[str(tuple(x.shape)), float(f"{checksum:.6g}")]]

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return digest(eval(call, names))


def tensor_calls():
    """The calls that succeed, with their digests. The checksum of a random result is None."""
    import torch

    overridable = {f for each in torch.overrides.get_overridable_functions().values() for f in each}
    overridable |= {torch.zeros_like, torch.ones_like, torch.rand_like, torch.randn_like}
    overridable |= {torch.nn.functional.hardsigmoid, torch.nn.functional.hardswish}
    overridable |= {torch.nn.functional.sigmoid, torch.nn.functional.tanh}
    forms = []
    for module in (torch, torch.nn.functional, torch.special):
        for name, function in sorted(vars(module).items()):
            # The sym_ functions are for sizes, and return some arguments without looking at them.
            if (
                not name.startswith(("_", "sym_"))
                and callable(function)
                and function in overridable
            ):
                forms += [f"{module.__name__}.{name}({each})" for each in ARGUMENTS]
    for name in dir(ragged.torch.RaggedTensor):
        if name[0] != "_" and name not in ("plot", "cuda", "to_device", "pin_memory", "to"):
            forms += [f"x.{name}({each[3:]})" for each in ARGUMENTS if each[:2] in ("x", "x,")]
    calls = {}
    for form in forms:
        for operand in ("v", "t", "ids"):
            call = re.sub(r"\bx\b", operand, form)
            try:
                digests = [tensor_digest(call) for _ in range(8)]
            except Exception:
                continue
            is_random = any(each != digests[0] for each in digests)
            calls[call] = [[shape, None] for shape, _ in digests[0]] if is_random else digests[0]
            break
    return calls


def examples():
    """The arrays that are stored. Never change one: earlier releases have stored it already."""
    return {
        "ids": ragged.array([[2, 7], [], [5, 1, 8]], "i4"),
        "nested": ragged.array([[[[1.5, -2]], []], [], [[[0, 4]]]], ml_dtypes.bfloat16, levels=2),
        "times": ragged.array([["2020-02-29T12:00:01"], ["NaT"], []], "M8[ms]"),
        "words": ragged.array([["a", "数é"], [], [""]], "U2"),
        "flag": np.array([True, False, True]),
    }


def store():
    """Write the files into the working directory."""
    import torch

    columns = examples()
    ids = columns["ids"]
    ragged.save("array.arrow", ids)
    ragged.save("columns.arrow", columns)
    ragged.write_parquet("columns.parquet", {k: x for k, x in columns.items() if k != "nested"})
    sources = ["columns.parquet", "columns.parquet"]
    ragged.shards.map_shards(dict, sources, "shards", progress=False)
    ragged.shards.pack_shards(sources, "packs", "ids", 5, progress=False)

    things = {**columns, "lod": columns["nested"].lod, "varlen": ids.varlen(max_rows=4)}
    for protocol in (2, 5):
        Path(f"arrays-{protocol}.pickle").write_bytes(pickle.dumps(things, protocol))
    named = {name: x for name, x in public_things() if callable(x) and not is_member(name)}
    Path("names.pickle").write_bytes(pickle.dumps(named))
    # A Dataset pickles as its absolute path. Protocol 0 is text, so the path can be made relative.
    dataset = pickle.dumps(ragged.shards.open("shards"), 0)
    Path("dataset.pickle").write_bytes(dataset.replace(f"{Path.cwd()}{os.sep}".encode(), b""))

    tensors = {
        "ids": ragged.torch.tensor(ids),
        "nested": ragged.torch.tensor(columns["nested"]).requires_grad_(),
    }
    Path("tensors.pickle").write_bytes(pickle.dumps(tensors))
    torch.save(tensors, "tensors.pt")


def is_member(name):
    return name.split(".")[-2][0].isupper()


def public_things():
    yield from public("ragged", ragged)
    if Path(ragged.__file__).with_name("torch").is_dir():  # the first release had none
        yield from public("ragged.torch", importlib.import_module("ragged.torch"))


def write_table(path, table):
    """As JSON with one entry on each line."""
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
    Path(path).write_text(f"{{\n{lines}\n}}\n")


def main():
    parser = argparse.ArgumentParser(description="Record a release in tests/data.")
    parser.add_argument("name", help="the new folder's name, such as release-3")
    parser.add_argument("--signatures-only", action="store_true")
    options = parser.parse_args()
    print("Recording", Path(ragged.__file__).parent)
    (DATA / options.name).mkdir()  # fails if it exists, since a record is never rewritten
    os.chdir(DATA / options.name)
    write_table("signatures.json", {name: parameters(x) for name, x in public_things()})
    if not options.signatures_only:
        write_table("tensor-calls.json", tensor_calls())
        store()


if __name__ == "__main__":
    main()
