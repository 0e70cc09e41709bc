"""Which problems the Galerkin loss on body-fitted cells takes, and its terms."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from symnn.derive.algebra.identities import Samples
from symnn.derive.methods.table import is_tiled
from symnn.derive.singularities.locator import Locator, rough_parts
from symnn.derive.variational.formulations import weak_formulation
from symnn.diagnostics import InputError
from symnn.model.core.calculus import is_linear
from symnn.model.core.probes import Region
from symnn.model.core.problem import Problem, Term
from symnn.program import Jet, Normal

MOST_SLENDER = 200  # length over thickness, past which the mesher's even cells are too many
MOST_SLENDER_BOX = 10  # the same for a box, which tiles of any proportions fit


def with_galerkin(problem: Problem, written: Sequence[Term]) -> Problem:
    """A steady system of second order, with a weak form whose jumps all lie on faces of the cells."""
    symbols, dim = problem.symbols, len(problem.coordinates)
    steady = dim == len(symbols.space) and not any(each.periodic for each in problem.coordinates)
    plain = is_tiled(problem) and not (problem.data or problem.spectrum or problem.trials or problem.controls)
    sides = sorted(each.hi - each.lo for each in problem.coordinates)
    compact = sides[-1] <= (MOST_SLENDER if problem.shape else MOST_SLENDER_BOX) * sides[0]
    if not (steady and plain and compact) or any(
        each.orders != (2,) * dim or each.part_of for each in problem.unknowns
    ):
        return problem
    if dim == 2 and len(problem.unknowns) < dim:
        return problem
    stated = problem.variational.stated
    try:
        form = weak_formulation(stated, Samples(stated), list(written))
    except InputError:
        return problem
    held = [term for term in stated.of_kind("condition") if term not in form.natural]
    weak = [term for term in form.terms(symbols, {}) if term.expr != 0]
    vector = _vector(problem, weak)
    # In the plane the tiles do as well, but for the corners of a body that is clamped in places and free in others.
    clamped = max(Counter(term.where for term in held).values(), default=0) >= dim
    if dim == 2 and not (vector and clamped and form.natural):
        return problem
    if all(_is_essential(problem, term) for term in held) and all(_fits(problem, term) for term in weak + held):
        unknowns = tuple(replace(each, in_vector=index in vector) for index, each in enumerate(problem.unknowns))
        return replace(problem, unknowns=unknowns, galerkin=(*weak, *held))
    return problem


def _vector(problem: Problem, weak: Sequence[Term]) -> set[int]:
    """The unknowns, one for each axis, whose fluxes along one axis hold the others' slopes along another."""
    found = set[int]()
    for term in weak:
        assert term.against
        for jet in problem.symbols.jets_in(term.expr).values() if any(term.against.orders) else ():
            if any(jet.orders) and jet.orders != term.against.orders and jet.unknown != term.against.unknown:
                found |= {jet.unknown, term.against.unknown}
    return found if len(found) == len(problem.coordinates) else set()


def _is_essential(problem: Problem, term: Term) -> bool:
    jets = list(problem.symbols.jets_in(term.expr).values())
    return (
        term.where != Region() and len(jets) == 1 and not any(jets[0].orders) and is_linear(problem.symbols, term.expr)
    )


def _fits(problem: Problem, term: Term) -> bool:
    symbols, where = problem.symbols, term.where
    on_face = where.boundary or (len(where.fixed) == 1 and problem.shape is None and symbols.is_wall(where))
    probes = [*symbols.probes_in(term.expr).values(), *[term.against] * bool(term.against)]
    local = all(isinstance(p, Normal) or (isinstance(p, Jet) and sum(p.orders) < 2 and not p.at) for p in probes)
    locator = Locator(problem)
    located = all(locator.add(part) for part in rough_parts(symbols, term.expr))
    return (on_face or where == Region()) and local and located and (not on_face or not locator.outlines)
