"""Calls a user's function in float64, on flat tensors, and differentiates it by autograd."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import wrap_torch_function

from symnn.diagnostics import Span, counted, error
from symnn.runtime.neural.supplied import converted
from symnn.solution.fields import FieldSolution

AT_ONCE = 2**15  # points, which bounds the memory that a wide network takes


class Caller:
    """A function takes one tensor for each argument, or one matrix of points by arguments, as a module does."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        function = function.module() if isinstance(function, FieldSolution) else function
        self.name, self.function = name, function
        self.span: Span | None = None  # of the `let`, for errors
        self.device: torch.device | None = None
        if isinstance(function, nn.Module):  # a copy, so that training it further leaves the solution as it is
            with torch.inference_mode(False):
                self.function = converted(copy.deepcopy(function)).eval()
                for parameter in self.function.parameters():
                    parameter.requires_grad_(False)
        try:
            self.parameters = list(inspect.signature(getattr(function, "forward", function)).parameters.values())
        except ValueError:  # torch's own functions have no signature
            self.parameters = [inspect.Parameter("arguments", inspect.Parameter.VAR_POSITIONAL)]

    @property
    def is_copy(self) -> bool:
        return isinstance(self.function, nn.Module)

    @property
    def required(self) -> list[str]:
        positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        return [each.name for each in self.parameters if each.kind in positional and each.default is each.empty]

    @property
    def arguments(self) -> list[str]:
        """Their names. A solution's module knows those of its columns."""
        return list(getattr(self.function, "inputs", self.required))

    def expect(self, count: int) -> None:
        if len(self.required) > count or 1 < len(self.required) < count or not self.parameters:
            takes = f"the function that replaces it takes {len(self.required)}"
            raise error(self.span, f"`{self.name}` has {counted(count, 'argument')}, but {takes}")

    @wrap_torch_function(lambda self, orders, *arguments: arguments)  # one operation, to whatever counts them
    def derivative(self, orders: Sequence[int], *arguments: Any) -> Tensor:
        """It carries gradients only if the arguments do."""
        device = next(each.device for each in arguments if isinstance(each, Tensor))
        given = torch.broadcast_tensors(*(torch.as_tensor(a, dtype=torch.float64, device=device) for a in arguments))
        tracked = torch.is_grad_enabled() and any(each.requires_grad for each in given)
        if isinstance(self.function, nn.Module) and device != self.device:
            with torch.inference_mode(False):
                self.function, self.device = converted(self.function, device), device
        batches = zip(*(each.reshape(-1).split(AT_ONCE) for each in given), strict=True)
        parts = [self._batch(orders, batch, tracked) for batch in batches if len(batch[0])]
        return torch.cat(parts).reshape(given[0].shape) if parts else torch.zeros_like(given[0])

    def at(self, orders: Sequence[int], points: np.ndarray) -> np.ndarray:
        """The same in numpy, with the arguments along the last axis."""
        return self.derivative(orders, *torch.from_numpy(points).unbind(-1)).numpy()

    def _batch(self, orders: Sequence[int], arguments: Sequence[Tensor], tracked: bool) -> Tensor:
        with torch.inference_mode(False), torch.set_grad_enabled(tracked or any(orders)), _in_float64():
            own = [each.clone() if tracked else each.detach().clone() for each in arguments]
            own = [each.requires_grad_() if order else each for each, order in zip(own, orders, strict=True)]
            try:
                values = self._values([each.clone() for each in own])  # which it may change in place
                for by in (each for each, order in zip(own, orders, strict=True) for _ in range(order)):
                    if not values.requires_grad:  # a constant, or else `PythonFunction` refuses it
                        return torch.zeros_like(values)
                    (values,) = torch.autograd.grad(values.sum(), by, create_graph=True, materialize_grads=True)
            except (RuntimeError, TypeError, ValueError, IndexError, AttributeError) as cause:
                hint = "it gets float64 tensors of many points, and must use torch alone if it is differentiated"
                raise error(self.span, f"the function for `{self.name}` failed: {cause}", hint) from cause
        return values if tracked else values.detach()

    def _values(self, arguments: list[Tensor]) -> Tensor:
        stacked = len(self.required) == 1 and (len(arguments) > 1 or isinstance(self.function, nn.Module))
        result = self.function(torch.stack(arguments, 1)) if stacked else self.function(*arguments)
        values, count = torch.as_tensor(result, device=arguments[0].device), len(arguments[0])
        if values.is_complex() or values.shape not in ((), (count,), (count, 1)):
            found = "complex values" if values.is_complex() else f"shape {tuple(values.shape)} for {count} points"
            hint = "it must return one real number for each point; give each component a `let` of its own"
            raise error(self.span, f"the function for `{self.name}` returned {found}", hint)
        if values.is_floating_point() and values.dtype != torch.float64:
            message = f"the function for `{self.name}` returned {values.dtype}, whose rounding would limit the solution"
            raise error(self.span, message, "compute in float64 throughout")
        return values.double().reshape(-1).expand(count)


@contextmanager
def _in_float64() -> Iterator[None]:
    """Or `torch.where(x < 1, 0.1, 0.2)` would be rounded to float32."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
