"""`network=` and `optimizer=` of `symnn.solve`: checks what the user gave, and puts it in the program."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from symnn.diagnostics import InputError, counted, error, listing
from symnn.program import MODULE, MOST_NEWTON_WEIGHTS, Program
from symnn.runtime.neural.supplied import Supplied, converted
from symnn.runtime.points import Extent

TRIAL_POINTS = 13  # a prime, so that rows and columns are not mistaken for each other
SAME = 1e-9  # of the outputs' size, between a point's value alone and in a batch


def with_supplied(program: Any, network: Any, optimizer: Any = None) -> Any:
    """The module itself is put in float64, and training leaves it with its best weights."""
    network, optimizer = (None if isinstance(each, str) else each for each in (network, optimizer))
    if network is None and optimizer is None:
        return program
    if not isinstance(program, Program):
        raise error(None, "a fuzzy model takes no torch module or optimizer", 'name one: `optimizer="adam"`')
    if network is not None:
        program = with_module(program, network)
        if not program.module.size:
            raise error(None, "the network has no parameters to train")
        if program.settings.optimizer == "newton" and program.module.size > MOST_NEWTON_WEIGHTS:
            message = f"`newton` takes up to {MOST_NEWTON_WEIGHTS:,} weights, and this has {program.module.size:,}"
            raise error(None, message, "use `gauss_newton` or `lbfgs`")
        program.module.original = converted(network)
    return program if optimizer is None else _with_optimizer(program, network, optimizer)


def with_module(program: Program, network: Any) -> Program:
    if not isinstance(network, nn.Module):
        hint = 'build one, as in `network=Net()`, or name one, as in `network="tanh(32)"`'
        raise error(None, f"`network` must be a torch.nn.Module, and this is a {type(network).__name__}", hint)
    if any(each.is_complex() for each in network.parameters()):
        raise error(None, "the network has complex parameters", "keep their real and imaginary parts apart")
    for name in _held_in_containers(network):
        hint = "use nn.ModuleList, nn.ParameterList or nn.Buffer"
        raise error(None, f"`{name}` holds tensors that could be neither trained nor saved", hint)
    points, names = Extent(program).scatter(TRIAL_POINTS), listing(each.name for each in program.coordinates)
    try:
        module = Supplied(network, points)
        shape = module.copy(points).shape
        _try_derivatives(module)
    except InputError:
        raise
    except Exception as cause:  # whatever the user's code may raise
        hint = f"it must take one float64 tensor of points by ({names}), and work under torch.vmap and copy.deepcopy"
        raise error(None, f"the network cannot be run: {type(cause).__name__}: {cause}", hint) from cause
    functions = [each.name for each in program.unknowns if each.axes]
    if len(shape) > 2 or shape[0] != len(points) or module.outputs not in (len(functions), len(program.unknowns)):
        message = f"for {len(points)} points the network gives a tensor of shape {list(shape)}"
        wanted = f"{counted(len(functions), 'column')}, for {listing(functions)}"
        raise error(None, message, f"it must give a row for each point, and {wanted}")
    return replace(program, module=module)


def _held_in_containers(network: nn.Module) -> Iterator[str]:
    for prefix, owner in network.named_modules():
        for name, value in vars(owner).items():
            if isinstance(value, list | tuple | dict) and not name.startswith("_"):  # which torch keeps for itself
                items = value.values() if isinstance(value, dict) else value
                modules = [each for each in items if isinstance(each, nn.Module) and each.state_dict()]
                if modules or any(isinstance(each, Tensor) for each in items):
                    yield f"{prefix}.{name}".lstrip(".")


def _try_derivatives(module: Supplied) -> None:
    """Derivatives of a batch are taken in one pass, which is right only if its points do not affect each other."""
    from symnn.runtime.neural.blocks import Column  # which a solve on tiles need not import

    points, values = module.points, module.unflattened(module.initial)
    whole: Tensor = module(values, points)
    if not whole.isfinite().all():
        raise error(None, "the network is not finite at some points of the domain")
    alone = torch.cat([module(values, row) for row in points.split(1)])
    if whole.shape != alone.shape:
        return  # which the check of its shape reports
    if whole.dtype != torch.float64:
        raise error(None, f"the network gives {whole.dtype} for float64 points", "leave out any cast, such as .float()")
    if (whole - alone).norm() > SAME * whole.norm():
        message = "the network's value at a point is random, or depends on the other points"
        raise error(None, message, "scale its inputs by constants, and not by statistics of the batch")
    dim, one = points.shape[1], points.new_ones(())
    block = Column(module, 0, points[0], points[0], torch.eye(dim, dtype=points.dtype), 0 * one, lambda: one)
    outer, inner = module.initial[: module.outer], module.initial[module.outer :]
    block.at(points, [(1,) + (0,) * (dim - 1)], {})(outer, inner).jacobian(points.new_ones(1, len(points)))


def _with_optimizer(program: Program, network: nn.Module | None, given: Any) -> Program:
    if not program.settings.network:
        hint = 'pass a module as `network`, or name one, as in `network="tanh(32)"`'
        raise error(None, "a torch optimizer needs a network to train", hint)
    try:
        made = given([nn.Parameter(torch.zeros(2, 2, dtype=torch.float64))]) if callable(given) else given
    except Exception as cause:
        hint = "it is called with a list of parameters, as `lambda parameters: torch.optim.Adam(parameters, 1e-3)` is"
        raise error(None, f"`optimizer` cannot be built: {type(cause).__name__}: {cause}", hint) from cause
    optimizer = getattr(made, "optimizer", made)
    if not isinstance(optimizer, torch.optim.Optimizer):
        kinds = "a name, a torch optimizer, a scheduler of one, or a function from parameters to either"
        raise error(None, f"`optimizer` must be {kinds}, and this gives a {type(made).__name__}")
    if not callable(given):
        factory = "give a function of the parameters, as in `lambda parameters: torch.optim.LBFGS(parameters)`"
        own = {id(each) for each in network.parameters()} if network is not None else set()
        if any(id(each) not in own for group in optimizer.param_groups for each in group["params"]):
            raise error(None, "the optimizer holds parameters that are not those of `network`", factory)
        if program.module.outputs < len(program.unknowns) and (
            made is not optimizer or isinstance(made, torch.optim.LBFGS)
        ):
            raise error(None, "the unknown numbers cannot be added to this optimizer, now that it is built", factory)
        optimizer.load_state_dict(optimizer.state_dict())  # which puts what it remembers in float64 too
    settings = replace(program.settings, optimizer=type(optimizer).__name__, rate=None, momentum=None)
    return replace(program, settings=settings, optimizer=given)


def with_saved_module(program: Any, network: Any, folder: Path) -> Any:
    """A folder holds a module's tensors but none of its code, so that must be given again."""
    if not _lacks_module(program):
        return program
    if network is None or isinstance(network, str):
        hint = "open it from Python, with a module of the same class: `symnn.load(folder, network=Net())`"
        raise error(None, f"{folder} holds the weights of a torch module, but not its code", hint)
    return with_module(program, network)


def refuse_missing_module(program: Any) -> None:
    if _lacks_module(program):
        hint = "call `symnn.solve(problem, network=module)` from Python, or name a network, as in `tanh(32)`"
        raise error(None, "`network module` stands for a torch module of your own, and none was given", hint)


def _lacks_module(program: Any) -> bool:
    return isinstance(program, Program) and program.settings.network == MODULE and program.module is None
