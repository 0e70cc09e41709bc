"""Builds Neumann and Robin conditions into a trial function on a shape.

Let h be the distance into the domain from a patch, and B(w) what w misses the patch's condition by. Then
`w - h*B(w)/m` has the values of w on the patch and meets the condition, where m is B's slope by the derivative along
h. This is Rvachev's solution structure; see Sukumar and Srivastava, CMAME 389 (2022) 114333.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import sympy as sp
from sympy import Expr, S

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.substitution import applied, by_jet
from symnn.derive.trial.distances import TINY, product
from symnn.derive.trial.patches import Patch, Patchwork
from symnn.derive.trial.shape import ON_SURFACE
from symnn.derive.trial.traces import given_value
from symnn.diagnostics import error
from symnn.model.core.calculus import highest_order
from symnn.model.core.problem import Term
from symnn.model.core.trees import partial, substitute

MOST_PATCHES = 12  # each correction is cut off on every other patch, so their length grows as the square


def with_fluxes(outline: Patchwork, trials: Mapping[int, Expr], terms: list[Term], square: bool) -> dict[int, Expr]:
    """Each correction is cut off, so as to leave the other patches' conditions as they are.

    Where patches meet, a cut-off is not smooth. If they meet `square`, at right angles, none is needed, provided that
    they are corrected one after the other.
    """
    symbols, patches = outline.symbols, outline.conditioned()
    rounds: list[list[Patch]] = []
    corrected = [patch for patch in patches if any(term in terms for term in patch.piece.conditions)]
    square &= all(patch.edge is None for patch in corrected)  # an edge that ends does so at an inward corner
    if len(corrected) > MOST_PATCHES:
        raise error(terms[0].span, f"fluxes are given on {len(corrected)} patches, and {MOST_PATCHES} is the most")
    for patch in sorted(corrected, key=lambda patch: not any(_is_level(outline, patch, each) for each in patches)):
        apart = (each for each in rounds if not square or not any(_is_square(outline, patch, other) for other in each))
        if (own := next(apart, None)) is None:
            rounds.append(own := [])
        own.append(patch)
    bare = {unknown: symbols.network_jet(unknown) for term in terms for unknown in symbols.unknowns_in(term.expr)}
    result = bare | dict(trials)
    for together in rounds:
        before = dict(result)
        for patch in together:
            height, inward = outline.height(patch)
            held = [term for term in patch.piece.conditions if term in terms]
            others = [each for each in patches if each is not patch]
            level = [each for each in others if square and _is_level(outline, patch, each)]
            for unknown, miss in _misses(outline.samples, patch, held, inward).items():
                weights = [each for other in others for each in _weights(outline, patch, other, unknown, square)]
                result[unknown] -= height * product(weights or [S.One]) * _with_level(outline, before, miss, level)
        result = {unknown: by_jet(symbols, trial) for unknown, trial in result.items()}
    return result


def _is_square(outline: Patchwork, patch: Patch, other: Patch) -> bool:
    """Whether two patches meet, or the faces that they are parts of do, and may do so at a right angle."""
    first, second = (outline.shape.surfaces[each.number] for each in (patch, other))
    slanted = first.square is None and second.square is None and abs(np.dot(first.linear, second.linear)) > ON_SURFACE
    faces = (
        each if each.edge is not None else each._replace(points=outline.on(each.number)) for each in (patch, other)
    )
    return patch.number != other.number and not slanted and outline.meet(*faces)


def _is_level(outline: Patchwork, patch: Patch, other: Patch) -> bool:
    """Whether the other patch gives values on the same face, where its distance has no slope across this one."""
    return other.number == patch.number and other.edge is None and _order(outline, other, None) == 1


def _with_level(outline: Patchwork, trials: Mapping[int, Expr], miss: Expr, level: list[Patch]) -> Expr:
    """The `level` patches' distances are not differentiated, which would make them more singular at their ends."""
    symbols = outline.symbols
    factors = [each for patch in level for each in sp.Mul.make_args(patch.distance) if not each.is_number]
    held = {factor: sp.Dummy() for factor in factors}
    found = applied(symbols, {unknown: substitute(trial, held) for unknown, trial in trials.items()}, miss)
    return substitute(found, {dummy: factor for factor, dummy in held.items()})


def _misses(samples: Samples, patch: Patch, terms: list[Term], inward: list[Expr]) -> dict[int, Expr]:
    """By how much the conditions want each unknown's inward derivative changed, carried into the domain."""
    symbols, span = samples.symbols, terms[0].span
    if any(highest_order(symbols, term.expr) != 1 or term.where.fixed for term in terms):
        raise error(span, "on a shape only one unknown's value, or a first derivative, can be built in")
    normals = [symbols.normal(axis) for axis in symbols.space]
    extended = {normal: -each for normal, each in zip(normals, inward, strict=True)}
    sloped = {jet.unknown for term in terms for jet in symbols.jets_in(term.expr).values() if any(jet.orders)}
    fixed = {given[0] for term in patch.piece.conditions if (given := given_value(samples, term))}
    unknowns = sorted(sloped, key=lambda unknown: (unknown in fixed, unknown))[: len(terms)]

    def slope(term: Term, unknown: int) -> Expr:
        across = -sp.Add(*(partial(term.expr, symbols.jet_along(unknown, a)) * n for a, n in enumerate(normals)))
        plain = samples.without(across / sp.Add(*(normal**2 for normal in normals)), set(normals))
        if plain is not None:
            return plain
        # Where the extended normal is short, as at the centre of a disk, the mean over the axes makes up for it.
        mean = sp.Add(*(substitute(across, {n: S(int(n == own)) for n in normals}) for own in normals)) / len(normals)
        short = S.Zero if symbols.is_constant(sp.Tuple(*inward)) else 1 - sp.Add(*(each**2 for each in inward))
        return substitute(across, extended) + short * mean

    slopes = sp.Matrix([[slope(term, unknown) for unknown in unknowns] for term in terms])
    determinant = slopes.det(method="laplace") if slopes.is_square else S.Zero
    linear = not highest_order(symbols, determinant)
    if not linear or (samples.changes_sign if symbols.probes_in(determinant) else samples.reaches_zero)(determinant):
        raise error(
            span, f"this cannot be solved for the normal derivative on {patch.piece.name}, all through the domain"
        )
    misses = slopes.adjugate(method="laplace") * sp.Matrix([substitute(term.expr, extended) for term in terms])
    return {unknown: miss / determinant for unknown, miss in zip(unknowns, misses, strict=True)}


def _order(outline: Patchwork, patch: Patch, unknown: int | None) -> int:
    """One more than the highest derivative that a patch's conditions take of an unknown, or of any."""
    jets = [jet for term in patch.piece.conditions for jet in outline.symbols.jets_in(term.expr).values()]
    return max((1 + sum(jet.orders) for jet in jets if unknown in (None, jet.unknown)), default=0)


def _weights(outline: Patchwork, patch: Patch, other: Patch, unknown: int, square: bool) -> Iterator[Expr]:
    """Each is 1 on a patch. One vanishes on the other, to the order of its conditions, and one at its singular ends."""
    if not (power := _order(outline, other, unknown)) or (square and _is_level(outline, patch, other)):
        return
    near = outline.whole(patch.number) if patch.edge is None and patch.number != other.number else patch.distance
    if not (square and _is_square(outline, patch, other)):
        yield other.distance**power / (other.distance**power + near**power + TINY**power)
    if other.ends is not None and power == 1:
        yield other.ends / (other.ends + near**2 + TINY**2)
