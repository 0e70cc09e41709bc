"""Several processes that share the training points, under `torchrun`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as distributed
from torch import Tensor

from symnn.runtime.neural.optimizers import Team

PATIENCE = timedelta(minutes=2)  # for a machine that falls silent; a process that dies is noticed at once


class RankLost(Exception):
    """Another process has stopped answering."""


class Ranks(Team):
    """The default process group of `torch.distributed`. Every process takes the same steps on the same weights."""

    def __init__(self) -> None:
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()

    def total(self, part: Tensor) -> Tensor:
        whole = part.clone(memory_format=torch.contiguous_format)
        try:
            distributed.all_reduce(whole)
        except RuntimeError as error:
            raise RankLost from error
        return whole

    def qr(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Factorises the stack of each process's own R, which keeps the digits that normal equations lose."""
        basis, triangle = torch.linalg.qr(rows)
        stack = rows.new_zeros(self.size, rows.shape[1], rows.shape[1])
        stack[self.rank, : len(triangle)] = triangle
        second, whole = torch.linalg.qr(self.total(stack).flatten(0, 1))
        return basis @ second.view_as(stack)[self.rank, : len(triangle)], whole


@contextmanager
def joined(device: torch.device) -> Iterator[Team]:
    """The team that `torchrun` started, or this process alone."""
    if int(os.environ.get("WORLD_SIZE", "1")) < 2 or "MASTER_ADDR" not in os.environ:
        yield Team()
        return
    if device.type == "cuda" and device.index is None:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        yield Ranks()
    finally:
        distributed.destroy_process_group()
