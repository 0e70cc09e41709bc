"""A user's torch module as a function of one flat vector of weights."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

AFFINE = 1e-11  # of the outputs' size: a second difference below it is round-off
MOST_OUTER = 2000  # weights that are solved for at each step, by a dense factorisation


def tensors_of(module: nn.Module) -> Iterator[tuple[str, nn.Module, str]]:
    """The full name, owner and attribute of each parameter, buffer, and tensor that is a plain attribute."""
    for prefix, owner in module.named_modules():
        registered = [*owner.named_parameters(recurse=False), *owner.named_buffers(recurse=False)]
        for name, value in [*registered, *vars(owner).items()]:
            if isinstance(value, Tensor):
                yield f"{prefix}.{name}".lstrip("."), owner, name


def converted(module: nn.Module, device: torch.device | None = None) -> nn.Module:
    """The same module in float64, with its plain tensors too. Its parameters stay the same objects."""
    module.to(device).double()
    for _, owner, name in tensors_of(module):
        if isinstance(value := vars(owner).get(name), Tensor):
            setattr(owner, name, value.to(device, torch.float64 if value.is_floating_point() else None))
    return module


class Supplied:
    """A private copy of the module, in evaluation mode. The weights that its outputs are affine in come first.

    Those are found by trial, since they are what variable projection solves for: usually they are the last layer.
    """

    def __init__(self, module: nn.Module, points: Tensor, state: Mapping[str, Tensor] | None = None) -> None:
        """`points` lie in the domain, on the device to compute on. `state` replaces the values of the tensors."""
        self.points, self.copy = points, converted(copy.deepcopy(module), points.device).eval()
        self.original: nn.Module | None = None  # the user's own, if training is to leave its weights there
        if state is not None:
            self._load(state)
        self.shapes = {name: each.shape for name, each in self.copy.named_parameters() if each.requires_grad}
        values = {name: self.copy.get_parameter(name).data for name in self.shapes}
        with torch.no_grad():
            self.outputs = self(values, points).shape[1]
            by_size = sorted(self.shapes, key=lambda name: -self.shapes[name].numel())
            outer = max((self._affine(values, order) for order in (list(self.shapes)[::-1], by_size)), key=self._count)
        self.shapes = {name: self.shapes[name] for name in (*outer, *self.shapes)}
        self.outer, self.size, self.outer_tensors = self._count(outer), self._count(list(self.shapes)), len(outer)
        self.initial = torch.cat([points.new_zeros(0), *(values[name].flatten() for name in self.shapes)])

    def __call__(self, values: Mapping[str, Tensor], points: Tensor) -> Tensor:
        fixed = {name: each.detach() for name, each in self.copy.named_parameters() if name not in values}
        return torch.func.functional_call(self.copy, {**fixed, **values}, (points,)).reshape(points.shape[0], -1)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"original": None}

    def _count(self, names: Sequence[str]) -> int:
        return sum(self.shapes[name].numel() for name in names)

    def _affine(self, values: Mapping[str, Tensor], order: Sequence[str]) -> list[str]:
        random = np.random.default_rng(0)

        def noise(name: str) -> Tensor:
            return self.points.new_tensor(random.normal(size=tuple(self.shapes[name])))

        # A layer that starts at zero would hide those before it.
        base = {name: value if value.any() else noise(name) for name, value in values.items()}
        steps, middle, found = {name: noise(name) for name in order}, self(base, self.points), list[str]()
        for name in order:
            tried = [*found, name]
            ahead, behind = (
                self(base | {each: base[each] + length * steps[each] for each in tried}, self.points)
                for length in (1, -2)
            )
            straight = (2 * ahead + behind - 3 * middle).norm() <= AFFINE * (ahead.norm() + middle.norm())
            found = tried if straight and self._count(tried) <= MOST_OUTER else found
        return found

    def unflattened(self, weights: Tensor) -> dict[str, Tensor]:
        parts = weights.split([shape.numel() for shape in self.shapes.values()])
        return {name: part.view(shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)}

    def state(self, weights: Tensor) -> dict[str, Tensor]:
        """Every tensor of the module by name, at these weights."""
        trained = {id(self.copy.get_parameter(name)): value for name, value in self.unflattened(weights).items()}
        own = {full: getattr(owner, name) for full, owner, name in tensors_of(self.copy)}
        return {full: trained.get(id(value), value).detach() for full, value in own.items()}

    def _load(self, state: Mapping[str, Tensor]) -> None:
        own = {full: getattr(owner, name) for full, owner, name in tensors_of(self.copy)}
        for name in sorted(own.keys() | state.keys()):
            then, now = (list(each[name].shape) if name in each else "missing" for each in (state, own))
            if then != now:
                raise ValueError(f"the tensor `{name}` was {then}, and in this network is {now}")
            own[name].data.copy_(state[name])

    def leave(self, state: Mapping[str, Tensor]) -> None:
        """Puts trained values in the user's own module."""
        if self.original is not None:
            for name in self.shapes:
                self.original.get_parameter(name).data.copy_(state[name])

    def on(self, device: torch.device) -> Supplied:
        if device == self.points.device:
            return self
        moved = Supplied(self.copy, self.points.to(device))
        moved.original = self.original
        return moved
