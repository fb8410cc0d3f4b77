"""Trains under FSDP2 and DDP in two gloo processes, for ``test_training_tools.py``.

Prints how far each tool's gradients are from those of the same model on dense rows.
"""

import json
import multiprocessing
import sys
from datetime import timedelta

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel

from ragged.torch import RaggedTensor

LENGTHS = [[3, 0, 5, 1], [2, 6]]  # for each rank


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)

    def forward(self, t):
        return self.linear(t).tanh().cumsum(dim=1) + t


class Model(nn.Module):
    def __init__(self, unused=False):
        super().__init__()
        torch.manual_seed(0)
        self.blocks, self.head = nn.Sequential(Block(), Block()), nn.Linear(8, 2)
        self.unused = nn.Linear(2, 2) if unused else None

    def forward(self, t):
        return self.head(self.blocks(t))


def data_of(rank):
    return torch.randn(sum(LENGTHS[rank]), 8, generator=torch.Generator().manual_seed(rank))


def error_of(model, rank, unused=False, dtype=torch.float32):
    """The largest error in a gradient, relative to its size. A second step checks the hooks."""
    for _ in range(2):
        model.zero_grad()
        result = model(RaggedTensor.from_lengths(data_of(rank), LENGTHS[rank]))
        assert result.dtype == dtype and result.lengths.tolist() == LENGTHS[rank]
        result.data.float().square().sum().backward()
    dense, errors = Model(unused), []
    for each, lengths in enumerate(LENGTHS):
        for row in data_of(each).split(lengths):
            (dense(row[None]).square().sum() / len(LENGTHS)).backward()
    for got, wanted in zip(model.parameters(), dense.parameters(), strict=True):
        if wanted.grad is None:
            assert got.grad is None
            continue
        gradient = got.grad.full_tensor() if hasattr(got.grad, "full_tensor") else got.grad
        errors.append(float((gradient - wanted.grad).norm() / wanted.grad.norm()))
    return max(errors)


def sharded(each_layer, **options):
    model, mesh = Model(), init_device_mesh("cpu", (2,))
    for layer in model.blocks if each_layer else ():
        fully_shard(layer, mesh=mesh, **options)
    return fully_shard(model, mesh=mesh, **options)


def train(rank, path):
    torch.set_num_threads(1)
    store = distributed.FileStore(path, 2)
    distributed.init_process_group(
        "gloo", store=store, rank=rank, world_size=2, timeout=timedelta(seconds=120)
    )
    mixed = MixedPrecisionPolicy(torch.bfloat16, torch.float32)
    ddp = DistributedDataParallel(Model(unused=True), find_unused_parameters=True)
    errors = {
        "fsdp": error_of(sharded(False), rank),
        "fsdp for each layer": error_of(sharded(True), rank),
        "fsdp with mixed precision": error_of(
            sharded(True, mp_policy=mixed), rank, dtype=torch.bfloat16
        ),
        "ddp with unused parameters": error_of(ddp, rank, unused=True),
    }
    distributed.barrier()
    distributed.destroy_process_group()
    return errors


if __name__ == "__main__":
    # Forking saves the second process from importing PyTorch again.
    other = multiprocessing.get_context("fork").Process(
        target=train, args=(1, sys.argv[1]), daemon=True
    )
    other.start()
    print(json.dumps(train(0, sys.argv[1])))
    other.join()
    sys.exit(other.exitcode)
