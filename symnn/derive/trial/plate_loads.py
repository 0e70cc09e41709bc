"""A point load on a plate, inside it or on an edge: its singular deflection goes into the trial function.

No residual can see a load at one point of a plane. With the fundamental solution `P*r^2*log(r)/(8*pi*D)` added to the
network, what is left solves the equation with no such load (Timoshenko and Woinowsky-Krieger, Plates and Shells).
"""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import product

import sympy as sp
from sympy import Expr

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.substitution import by_jet, differentiated
from symnn.derive.checks.corners import holds_near
from symnn.derive.singularities.breaks import with_planes
from symnn.derive.trial.parametrix import DEGREE, log_coefficient
from symnn.derive.trial.traces import axis_across
from symnn.derive.variational.energy import variation
from symnn.derive.variational.point_terms import inner_form, is_at_point
from symnn.derive.variational.weak import jet_of
from symnn.diagnostics import error
from symnn.model.core.calculus import highest_order, move, total
from symnn.model.core.problem import Problem, Term, Unknown
from symnn.model.core.symbols import exact
from symnn.model.core.tracking import TrackedSymbols
from symnn.model.core.trees import call, partial, substitute
from symnn.model.regions.point_sets import end_of

CENTRE = sp.Rational(1, 10**60)  # added to the squared distance, so that the deflection has its value at the load
BESIDE = 1e-7  # of the range: where the stiffness is compared on each side of a load
SPREAD = "spread the term over a small patch"


def with_plate_loads(problem: Problem, stated: Problem) -> Problem:
    """A force that depends on the deflection, as a spring's does, becomes an unknown number with a condition."""
    symbols, samples = problem.symbols, Samples(stated)
    unknowns, terms, coordinates = list(problem.unknowns), list(problem.terms), problem.coordinates
    for term in (term for term in stated.of_kind("energy", "weak") if is_at_point(symbols, term)):
        for test, load in variation(samples, term.expr).items():
            index = jet_of(symbols, test).unknown
            if index >= len(stated.unknowns) or (shape := _singular_part(samples, term, index)) is None:
                continue
            force = -load
            if symbols.unknowns_in(load):
                force = _force(problem, unknowns, term)
                terms.append(Term("condition", force + load, term.span, term.where, natural=True))
            trial = problem.trials.get(index, symbols.network_jet(index))
            added = force * shape * _level(problem, trial, index, term)
            unknowns[index] = replace(unknowns[index], trial=by_jet(symbols, (unknowns[index].trial or trial) + added))
            places = {axis: [place] for axis, place in symbols.by_axis(term.where.fixed).items()}
            inside = {
                axis: at for axis, at in places.items() if not end_of(symbols, axis, dict(term.where.fixed)[axis])
            }
            coordinates = with_planes(coordinates, inside)
    return replace(problem, unknowns=tuple(unknowns), terms=tuple(terms), coordinates=coordinates)


def _force(problem: Problem, unknowns: list[Unknown], term: Term) -> Expr:
    """The number is registered once, however often the trial functions are derived."""
    symbols, name = problem.symbols, "force"
    while name in [unknown.name for unknown in unknowns]:
        name += "_"
    if len(symbols.outputs) == len(unknowns):
        symbols.outputs.append((name, problem.axes("parameter")))
    unknowns.append(Unknown(name, problem.axes("parameter"), term.span, (0,) * len(problem.coordinates)))
    return symbols.jet(len(unknowns) - 1)


def _singular_part(samples: Samples, term: Term, unknown: int) -> Expr | None:
    """The deflection near a unit force. None where a support takes it, or the twisting moment at a free corner.

    An edge that is held level is a mirror, and doubles it. On a free edge, with z = n + i*t measured inwards and along,
    it is `(r^2*log(r) - (1 + nu)/(1 - nu)*Re(z^2*log(z)))/(2*pi*D*(3 + nu))`, which leaves no moment there.
    """
    problem, symbols, fixed = samples.problem, samples.symbols, dict(term.where.fixed)
    sides = {axis: end_of(symbols, axis, place) for axis, place in fixed.items() if problem.shape is None}
    near = [each for each in problem.of_kind("condition") if holds_near(samples, each, fixed)]
    near = [each for each in near if symbols.unknowns_in(each.expr) == {unknown} and not each.natural]
    if any(highest_order(symbols, each.expr) == 0 for each in near):
        return None
    level = {axis_across(symbols, each) for each in near if highest_order(symbols, each.expr) == 1}
    free = [axis for axis, side in sides.items() if side and axis not in level]
    if len(free) == 2:
        return None
    if problem.axes("time") or problem.spectrum or any(each.periodic or each.power for each in problem.coordinates):
        message = "a point term on a plate cannot be used with `time`, `eigenvalue`, `periodic` or a radius"
        raise error(term.span, message, SPREAD)
    if isinstance(symbols, TrackedSymbols):
        raise error(term.span, "no derivative by a parameter is derived under a point load on a plate", SPREAD)
    offsets = {axis: symbols.coordinates[axis] - place for axis, place in fixed.items()}
    size = exact(float(f"{max(each.hi - each.lo for each in problem.coordinates[:2]):.1g}"))
    squared = sp.Add(*(each**2 for each in offsets.values()))
    logarithm = call(sp.log, squared / size**2 + CENTRE) / 2
    stiffness, lower = _equation(samples, term, unknown)
    scale = 2 ** len(level) / (sp.pi * stiffness)
    if not any(sides.values()):
        return scale * _series(samples, term, lower, size) * logarithm / 8
    if any(map(any, lower)):
        raise error(term.span, "on an edge, a point term needs a uniform plate with no forces in its plane", SPREAD)
    if not free:
        return scale * squared * logarithm / 8
    (across,), form = free, inner_form(samples, problem.of_kind("energy", "weak"))
    curvatures = [symbols.jet_along(unknown, axis, axis) for axis in (across, 1 - across)]
    own, other = (partial(form[curvatures[0]], each) for each in curvatures)
    ratio = move(symbols, other / own, symbols.by_coordinate(fixed.items()))
    if symbols.probes_in(ratio) or samples.reaches_zero((1 - ratio) * (3 + ratio)):
        raise error(term.span, "this energy gives a free edge no stiffness", "add its term in Poisson's ratio")
    n, t = -sides[across] * offsets[across], offsets[1 - across]
    harmonic = (n**2 - t**2) * logarithm - 2 * n * t * call(sp.atan2, t, n + size * sp.sqrt(CENTRE))
    return scale * (squared * logarithm - (1 + ratio) / (1 - ratio) * harmonic) / (2 * (3 + ratio))


def _equation(samples: Samples, term: Term, unknown: int) -> tuple[Expr, dict[tuple[int, int], Expr]]:
    """D at the point, and the other terms' coefficients over D, where the equation is `D*laplace(laplace(w)) + ...`."""
    problem, symbols, place = samples.problem, samples.symbols, samples.symbols.by_coordinate(term.where.fixed)
    jets = [symbols.jet_along(unknown, *[0] * (4 - k), *[1] * k) for k in (0, 2, 4)]
    holding = [each.expr for each in problem.of_kind("equation") if unknown in symbols.unknowns_in(each.expr)]
    stiffness = partial(holding[0], jets[0])
    rest = holding[0] - stiffness * (jets[0] + 2 * jets[1] + jets[2])
    slopes = {jet: partial(rest, symbol) for symbol, jet in symbols.jets_in(rest).items()}
    slopes = {jet: slope for jet, slope in slopes.items() if not samples.vanishes(slope)}
    if stiffness == 0 or symbols.probes_in(stiffness) or any(sum(jet.orders) > 3 for jet in slopes):
        raise error(term.span, "a point term needs an isotropic plate of a given stiffness, or a free corner", SPREAD)
    lower: dict[tuple[int, int], Expr] = {}
    for jet, slope in slopes.items():
        ratio = samples.without(slope / stiffness, symbols.variables(slope / stiffness) - place.keys())
        if len(holding) > 1 or jet.unknown != unknown or (ratio is None and any(jet.orders)):
            message = "a point term needs a plate that is linear, coupled to nothing, and whose family only scales it"
            raise error(term.span, message, SPREAD)
        lower |= {} if ratio is None else {(jet.orders[0], jet.orders[1]): ratio}
    for step in (-BESIDE, BESIDE):
        ranges = zip(place, problem.coordinates, strict=False)
        beside = {x: place[x] + exact(step * (own.hi - own.lo)) for x, own in ranges}
        if samples.largest(substitute(stiffness, beside) / substitute(stiffness, place) - 1) > BESIDE**0.5:
            raise error(term.span, "the plate's stiffness jumps at this point", SPREAD)
    return substitute(stiffness, place), lower


def _series(samples: Samples, term: Term, lower: dict[tuple[int, int], Expr], size: Expr) -> Expr:
    """What multiplies the logarithm: the squared distance, and more terms for the `lower` ones of the equation."""
    symbols, place = samples.symbols, samples.symbols.by_coordinate(term.where.fixed)
    taylor: dict[tuple[int, int], dict[tuple[int, int], float]] = {orders: {} for orders in lower}
    for orders, coefficient in lower.items():
        for i, j in product(range(DEGREE - 5 + sum(orders)), repeat=2):
            if i + j < DEGREE - 5 + sum(orders):
                slope = substitute(differentiated(symbols, coefficient, (i, j)), place)
                unit = float(size) ** (4 - sum(orders) + i + j) / (math.factorial(i) * math.factorial(j))
                taylor[orders][i, j] = symbols.number(slope) * unit
    if not all(math.isfinite(each) for polynomial in taylor.values() for each in polynomial.values()):
        raise error(term.span, "the plate's coefficients are not smooth at this point", SPREAD)
    x, y = (coordinate - at for coordinate, at in place.items())
    decay, terms = log_coefficient(taylor)
    series = sp.Add(*(exact(c) * size ** (2 - i - j) * x**i * y**j for (i, j), c in terms.items()))
    return series * call(sp.exp, -exact(decay) * (x**2 + y**2) / size**2) if decay else series


def _level(problem: Problem, trial: Expr, unknown: int, term: Term) -> Expr:
    """A multiple of the trial function's factor that is 1, with no slope, at the point."""
    symbols, place = problem.symbols, problem.symbols.by_coordinate(term.where.fixed)
    factor = partial(trial, symbols.network_jet(unknown))
    if len(symbols.jets_in(trial)) > 1 or Samples(problem).vanishes(height := substitute(factor, place)):
        raise error(
            term.span, "a point term cannot be built in with these conditions", "use `train boundary = penalty`"
        )
    slopes = (substitute(total(symbols, factor, axis), place) * (x - place[x]) for axis, x in enumerate(place))
    return factor / height * (1 - sp.Add(*slopes) / height)
