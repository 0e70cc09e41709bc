"""Where Gauss-Newton starts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet, Term
from symnn.runtime.evaluate import evaluate
from symnn.runtime.hp.assembly.data_rows import add_data, data_size
from symnn.runtime.hp.assembly.moments import greatest_boost
from symnn.runtime.hp.assembly.patterns import pattern_jets
from symnn.runtime.hp.assembly.points import PatternQuadrature, training_order
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.assembly.weighted import WeightedSystem
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.linalg.factor import least_squares
from symnn.runtime.hp.run import Run
from symnn.runtime.hp.space.function_space import FunctionSpace, State
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.hp.space.transfer import transfer
from symnn.runtime.integrals import jet_kernel


def project(space: FunctionSpace, function: Callable[[Tensor], Tensor]) -> Tensor:
    """The weights nearest a function from points to unknowns by points."""
    quadrature = PatternQuadrature(space, np.arange(len(space.mesh)), (training_order(space), ()))
    values = function(quadrature.place.points.flatten(0, 1)).view(-1, *quadrature.roots.shape).nan_to_num(0, 0, 0)
    jets = [pattern_jets(own, quadrature.pattern, ((0,) * space.dim,)) for own in space.bases]
    return torch.cat(
        [own.adjoint((value * quadrature.roots**2)[:, None]) for own, value in zip(jets, values, strict=True)], 1
    )


def with_guesses(space: FunctionSpace, weights: Tensor) -> Tensor:
    program, network = space.program, TiledNetwork(space, weights)
    guessed = [unknown.guess is not None and unknown.trial is None for unknown in program.unknowns]
    if not any(guessed):
        return weights

    def guesses(points: Tensor) -> Tensor:
        kernels = [unknown.guess for unknown in program.unknowns]
        return torch.stack(
            [evaluate(program, network, kernel, points) if kernel else 0 * points[:, 0] for kernel in kernels]
        )

    return torch.where(space.owners @ weights.new_tensor(guessed) > 0, project(space, guesses), weights)


def constant(space: FunctionSpace, values: Tensor | float) -> Tensor:
    weights = space.zeros()
    weights[:, [columns.start for columns in space.columns]] = values
    return weights


def lift(space: FunctionSpace, terms: tuple[Term, ...]) -> Tensor:
    """The flattest function that meets the linear conditions, and the data if there are any."""
    conditions = [term for term in terms if term.kind == "condition" and term.kernel.linear]
    flat = []
    for index, unknown in enumerate(space.program.unknowns):
        evolving = [axis for axis in space.program.axes("time") if unknown.orders[axis] and not space.program.data]
        for axis in evolving or unknown.axes:
            orders = tuple(max(unknown.orders[axis], 1) * (other == axis) for other in range(space.dim))
            flat.append(Term("equation", jet_kernel(Jet(index, orders)), 0))
    system = System(space, (*conditions, *flat))
    add_data(system, linear_only=True)
    fixed = {"data": greatest_boost(space.degree, space.order) * data_size(space.program)} if space.program.data else {}
    at = system.evaluate(space.zeros())
    even = WeightedSystem.at(system, at, space.lo.new_ones(len(space.columns)), fixed)
    lightened = [
        factors * (0.03 if term and term.kind == "equation" else 1)
        for (term, _), factors in zip(system.parts, even.weighting.parts, strict=True)
    ]
    weighted = WeightedSystem(system, even.couplings, replace(even.weighting, parts=lightened), fixed)
    residuals, jacobian = weighted.linearise(at)
    return least_squares(jacobian, weighted.factor(jacobian), -residuals[None], lambda *_: True)[0][0]


def starts(run: Run, space: FunctionSpace, resume: bool = True) -> Iterator[State]:
    """States to try in turn, likeliest first."""
    program, saved = run.program, run.session.start
    if resume and isinstance(saved, TiledNetwork):
        yield _resumed(run, space, saved)
    if run.linear:
        yield space, space.zeros()
        return
    # A number that no condition sets starts at 1, where it switches no term off.
    numbers = constant(space, space.lo.new_tensor([not unknown.axes for unknown in program.unknowns]))
    lifted = lift(space, program.terms)
    yield space, with_guesses(space, lifted + numbers * (lifted == 0))
    if all(unknown.guess for unknown in program.unknowns):
        return
    if lifted.any():
        yield space, with_guesses(space, numbers)
    yield space, _best_constant(space, lifted[:, [columns.start for columns in space.columns]].abs().amax(0))


def _best_constant(space: FunctionSpace, sizes: Tensor) -> Tensor:
    """Constants: each unknown's size in the conditions, or else the magnitude that balances the equations best."""
    system, best, least = System(space, space.program.terms), space.zeros(), math.inf
    for power in sorted(np.arange(-12, 12.1, 0.5), key=abs)[: 1 if sizes.all() else None]:
        values = torch.where(sizes > 0, sizes, 10.0**power)
        weights = with_guesses(space, constant(space, values))
        with suppress(Failure):
            at = system.evaluate(weights)
            if (residual_norm := float(WeightedSystem.at(system, at, values).linearise(at)[0].norm())) < 0.7 * least:
                best, least = weights, residual_norm
    return best


def saved_state(run: Run) -> State | None:
    """The solution to go on from, on its own tiles, if the domain and its grid lines are the same."""
    saved, new = run.session.start, run.program
    if not isinstance(saved, TiledNetwork):
        return None
    old = saved.space.program
    if (old.coordinates, old.shape, old.materials) != (new.coordinates, new.shape, new.materials):
        return None
    space = FunctionSpace(saved.space.mesh.of(run.domain), saved.space.degree, run.session.device)
    return space, torch.nn.functional.pad(saved.weights.to(space.device), (0, space.width - saved.space.width))


def _resumed(run: Run, first: FunctionSpace, saved: TiledNetwork) -> State:
    if state := saved_state(run):
        space = FunctionSpace(state[0].mesh, first.degree, first.device)
        return space, transfer(*state, space).nan_to_num(0)
    old, lo, size = saved.space, first.tensor(first.domain.lo), first.tensor(first.domain.size)

    def stretched(points: Tensor) -> Tensor:
        moved = old.tensor(old.domain.lo) + ((points - lo) / size).to(old.device) * old.tensor(old.domain.size)
        found = saved.jets(moved, [(unknown, (0,) * old.dim) for unknown in range(len(old.columns))])
        return torch.nn.functional.pad(found.to(first.device), (0, 0, 0, len(first.columns) - len(found)))

    return first, project(first, stretched)
