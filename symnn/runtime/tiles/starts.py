"""Where Gauss-Newton starts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet, Term
from symnn.runtime.evaluate import evaluate
from symnn.runtime.integrals import jet_kernel
from symnn.runtime.tiles.data_rows import add_data, data_size
from symnn.runtime.tiles.factor import least_squares
from symnn.runtime.tiles.failure import Failure
from symnn.runtime.tiles.layout import Layout, State
from symnn.runtime.tiles.moments import greatest_boost
from symnn.runtime.tiles.network import TiledNetwork
from symnn.runtime.tiles.patterns import pattern_jets
from symnn.runtime.tiles.run import Run
from symnn.runtime.tiles.sites import PatternSite, training_order
from symnn.runtime.tiles.system import System
from symnn.runtime.tiles.transfer import transfer


def project(layout: Layout, function: Callable[[Tensor], Tensor]) -> Tensor:
    """The weights nearest a function from points to unknowns by points."""
    site = PatternSite(layout, np.arange(len(layout.tiling)), (training_order(layout), ()))
    values = function(site.place.points.flatten(0, 1)).view(-1, *site.roots.shape).nan_to_num(0, 0, 0)
    jets = [pattern_jets(own, site.pattern, ((0,) * layout.dim,)) for own in layout.features]
    return torch.cat(
        [own.adjoint((value * site.roots**2)[:, None]) for own, value in zip(jets, values, strict=True)], 1
    )


def with_guesses(layout: Layout, weights: Tensor) -> Tensor:
    program, network = layout.program, TiledNetwork(layout, weights)
    guessed = [unknown.guess is not None and unknown.trial is None for unknown in program.unknowns]
    if not any(guessed):
        return weights

    def guesses(points: Tensor) -> Tensor:
        kernels = [unknown.guess for unknown in program.unknowns]
        return torch.stack(
            [evaluate(program, network, kernel, points) if kernel else 0 * points[:, 0] for kernel in kernels]
        )

    return torch.where(layout.owners @ weights.new_tensor(guessed) > 0, project(layout, guesses), weights)


def constant(layout: Layout, values: Tensor | float) -> Tensor:
    weights = layout.zeros()
    weights[:, [columns.start for columns in layout.columns]] = values
    return weights


def lift(layout: Layout, terms: tuple[Term, ...]) -> Tensor:
    """The flattest function that meets the linear conditions, and the data if there are any."""
    conditions = [term for term in terms if term.kind == "condition" and term.kernel.linear]
    flat = []
    for index, unknown in enumerate(layout.program.unknowns):
        evolving = [axis for axis in layout.program.axes("time") if unknown.orders[axis] and not layout.program.data]
        for axis in evolving or unknown.axes:
            orders = tuple(max(unknown.orders[axis], 1) * (other == axis) for other in range(layout.dim))
            flat.append(Term("equation", jet_kernel(Jet(index, orders)), 0))
    system = System(layout, (*conditions, *flat))
    add_data(system, linear_only=True)
    if layout.program.data:
        system.fixed_factors = {"data": greatest_boost(layout.degree, layout.order) * data_size(layout.program)}
    system.linearise(layout.zeros(), layout.lo.new_ones(len(layout.columns)))
    for term, rows in system.parts:
        if term and term.kind == "equation":
            rows.weight = rows.weight * 0.03
    residuals, jacobian = system.linearise(layout.zeros())
    return least_squares(jacobian, system.factor(jacobian), -residuals[None], lambda *_: True)[0][0]


def starts(run: Run, layout: Layout, resume: bool = True) -> Iterator[State]:
    """States to try in turn, likeliest first."""
    program, saved = run.program, run.session.start
    if resume and isinstance(saved, TiledNetwork):
        yield _resumed(run, layout, saved)
    if run.linear:
        yield layout, layout.zeros()
        return
    # A number that no condition sets starts at 1, where it switches no term off.
    numbers = constant(layout, layout.lo.new_tensor([not unknown.axes for unknown in program.unknowns]))
    lifted = lift(layout, program.terms)
    yield layout, with_guesses(layout, lifted + numbers * (lifted == 0))
    if all(unknown.guess for unknown in program.unknowns):
        return
    if lifted.any():
        yield layout, with_guesses(layout, numbers)
    yield layout, _best_constant(layout, lifted[:, [columns.start for columns in layout.columns]].abs().amax(0))


def _best_constant(layout: Layout, sizes: Tensor) -> Tensor:
    """Constants: each unknown's size in the conditions, or else the magnitude that balances the equations best."""
    system, best, least = System(layout, layout.program.terms), layout.zeros(), math.inf
    for power in sorted(np.arange(-12, 12.1, 0.5), key=abs)[: 1 if sizes.all() else None]:
        values = torch.where(sizes > 0, sizes, 10.0**power)
        weights = with_guesses(layout, constant(layout, values))
        with suppress(Failure):
            if (misfit := float(system.linearise(weights, values)[0].norm())) < 0.7 * least:
                best, least = weights, misfit
    return best


def saved_state(run: Run) -> State | None:
    """The solution to go on from, on its own tiles, if the domain and its grid lines are the same."""
    saved, new = run.session.start, run.program
    if not isinstance(saved, TiledNetwork):
        return None
    old = saved.layout.program
    if (old.coordinates, old.shape, old.materials) != (new.coordinates, new.shape, new.materials):
        return None
    layout = Layout(saved.layout.tiling.of(run.domain), saved.layout.degree, run.session.device)
    return layout, torch.nn.functional.pad(saved.weights.to(layout.device), (0, layout.width - saved.layout.width))


def _resumed(run: Run, first: Layout, saved: TiledNetwork) -> State:
    if state := saved_state(run):
        layout = Layout(state[0].tiling, first.degree, first.device)
        return layout, transfer(*state, layout).nan_to_num(0)
    old, lo, size = saved.layout, first.tensor(first.domain.lo), first.tensor(first.domain.size)

    def stretched(points: Tensor) -> Tensor:
        moved = old.tensor(old.domain.lo) + ((points - lo) / size).to(old.device) * old.tensor(old.domain.size)
        found = saved.jets(moved, [(unknown, (0,) * old.dim) for unknown in range(len(old.columns))])
        return torch.nn.functional.pad(found.to(first.device), (0, 0, 0, len(first.columns) - len(found)))

    return first, project(first, stretched)
