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
from symnn.runtime.hp.rewrites import as_poisson, diffusing_unknown, with_load
from symnn.runtime.hp.run import Run
from symnn.runtime.hp.space.function_space import FunctionSpace, State
from symnn.runtime.hp.space.mesh import Mesh, halve
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.hp.space.transfer import transfer
from symnn.runtime.integrals import probe_kernel

POWERS = sorted(np.arange(-12, 12.1, 0.5), key=abs)  # of ten, to try for an unknown whose size nothing gives away
FAITHFUL = 1e-3  # how closely a saved solution is copied onto other tiles, which is enough to keep its branch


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
            flat.append(Term("equation", probe_kernel(Jet(index, orders)), 0))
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
    if (bowed := _bowed(space, lifted)) is not None:
        yield space, with_guesses(space, bowed)


def _best_constant(space: FunctionSpace, sizes: Tensor) -> Tensor:
    """Constants: each unknown's size in the conditions, or else the magnitude that balances the equations best."""
    system, best, least = System(space, space.program.terms), space.zeros(), math.inf
    for power in POWERS[: 1 if sizes.all() else None]:
        values = torch.where(sizes > 0, sizes, 10.0**power)
        weights = with_guesses(space, constant(space, values))
        with suppress(Failure):
            at = system.evaluate(weights)
            if (residual_norm := float(WeightedSystem.at(system, at, values).linearise(at)[0].norm())) < 0.7 * least:
                best, least = weights, residual_norm
    return best


def _bowed(space: FunctionSpace, lifted: Tensor) -> Tensor | None:
    """A start for an operator that vanishes on a flat function: the shape that plain diffusion gives its sources."""
    program = space.program
    equations = {diffusing_unknown(program, term): term for term in program.terms if term.kind == "equation"}
    terms = [as_poisson(program, term, unknown) for unknown, term in equations.items() if unknown is not None]
    if not terms:
        return None
    terms += [with_load(term, 0) for term in program.terms if term.kind == "condition" and term.kernel.linear]
    system = System(space, tuple(terms))
    if not (at := system.evaluate(space.zeros())).is_finite():
        return None
    weighted = WeightedSystem.at(system, at, space.lo.new_ones(len(space.columns)))
    residuals, jacobian = weighted.linearise(at)
    shape = least_squares(jacobian, weighted.factor(jacobian), -residuals[None], lambda *_: True)[0][0]
    if not shape.any():
        return None
    shape, system = shape / shape.abs().max(), System(space, program.terms)

    def residual_norm(weights: Tensor) -> float:
        parts = system.evaluate(weights).equations
        return sum(float((part.values * part.rows.roots**2).abs().sum().nan_to_num(math.inf)) for part in parts)

    return min((lifted + sign * 10.0**power * shape for power in POWERS for sign in (1, -1)), key=residual_norm)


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
    """On the first mesh or a refinement of it, since its tiles hold what is known of the new problem."""
    state = saved_state(run)
    if state and _refines(state[0].mesh, first.mesh):
        space = FunctionSpace(state[0].mesh, first.degree, first.device)
        # A linear problem needs no guess, and one would stay in any direction that the equations leave free.
        return space, space.zeros() if run.linear else transfer(*state, space).nan_to_num(0)
    if run.linear:
        return first, first.zeros()
    if state:
        return _copied(state, first)
    return carried_over(first, saved)


def carried_over(first: FunctionSpace, saved: TiledNetwork) -> State:
    """A solution on another box, stretched onto these tiles."""
    old, lo, size = saved.space, first.tensor(first.domain.lo), first.tensor(first.domain.size)

    def stretched(points: Tensor) -> Tensor:
        moved = old.tensor(old.domain.lo) + ((points - lo) / size).to(old.device) * old.tensor(old.domain.size)
        found = saved.jets(moved, [(unknown, (0,) * old.dim) for unknown in range(len(old.columns))])
        return torch.nn.functional.pad(found.to(first.device), (0, 0, 0, len(first.columns) - len(found)))

    return first, project(first, stretched)


def _refines(fine: Mesh, coarse: Mesh) -> bool:
    return bool(((fine.lo[:, None] >= coarse.lo) & (fine.hi[:, None] <= coarse.hi)).all(2).any(1).all())


def _copied(saved: State, space: FunctionSpace) -> State:
    """The saved solution on these tiles, halved where they are too wide for it. Its old tiles are not kept."""
    old = saved[0].mesh
    sizes = (saved[0].tensor(old.volume) @ saved[1].nan_to_num(0).square() @ saved[0].owners).sqrt()
    while True:
        mesh, weights = space.mesh, transfer(*saved, space).nan_to_num(0)
        highest = space.tensor(space.modes.sum(1) > space.degree - 2)
        rough = (((weights * highest).square() @ space.owners).sqrt() > FAITHFUL * sizes).any(1).cpu().numpy()
        overlap = ((mesh.lo[:, None] < old.hi) & (old.lo < mesh.hi[:, None])).all(2)
        finest = np.where(overlap[..., None], old.hi - old.lo, np.inf).min(1)
        axes = mesh.by_tile(rough[:, None]) & (mesh.hi - mesh.lo > 1.5 * finest)  # halving brings it nearer
        if not axes.any():
            return space, weights
        space = FunctionSpace(Mesh(mesh.domain, *halve(mesh.lo, mesh.hi, axes)), space.degree, space.device)
