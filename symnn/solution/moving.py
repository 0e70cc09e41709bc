"""Copies the parts of a solution to a device. They keep tensors outside torch's buffers, so they are built again."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from symnn.fuzzy.runtime.decide import Decision
from symnn.runtime import train as trainers
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.points import Extent
from symnn.runtime.reading.reader import Reader


def moved(solution: Any, device: torch.device) -> Any:
    """What nothing changes, such as the program, is shared with the original."""
    done: dict[int, Any] = {}

    def move(part: Any) -> Any:
        if id(part) not in done:
            done[id(part)] = copied(part)
        return done[id(part)]

    def copied(part: Any) -> Any:
        match part:
            case list():
                return [move(each) for each in part]
            case dict():
                return {key: move(each) for key, each in part.items()}
            case Tensor():
                return part.detach().to(device, copy=True)
            case nn.Module():
                return network_on(part, device)
            case Extent():
                return Extent(part.program, device)
            case Reader():
                return replace(
                    part, extent=move(part.extent), network=move(part.network), comparison=move(part.comparison)
                )
            case Decision():
                return Decision(part.program, device)
        return part

    twin = object.__new__(type(solution))
    vars(twin).update(move(vars(solution)))
    return twin


def network_on(network: Any, device: torch.device) -> Any:
    if isinstance(network, TiledNetwork):  # its mesh stays on the host
        space = FunctionSpace(network.space.mesh, network.space.degree, device)
        return TiledNetwork(space, network.weights.detach().to(device, copy=True))
    arrays = network.arrays().items()
    placed = {name: each.detach().to(device, copy=True) if each.is_floating_point() else each for name, each in arrays}
    return trainers.restore(network.program, placed)
