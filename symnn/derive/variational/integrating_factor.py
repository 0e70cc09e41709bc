"""The weight that makes an equation the variation of an energy, where there is one."""

from __future__ import annotations

import sympy as sp
from sympy import Expr, S

from symnn.derive.algebra.antiderivative import antiderivative
from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.polynomials import multiplied_out
from symnn.derive.variational.weak import jet_of, jets_of, space_order
from symnn.model.core.calculus import total
from symnn.model.core.trees import call, partial

MOST_COUPLED_AXES = 3
LARGEST_LOGARITHM = 5


def sign_of(samples: Samples, residual: Expr, unknown: int) -> Expr:
    """1 or -1, whichever makes the leading part of the operator positive, as `-u''` and `u''''` are."""
    symbols = samples.symbols
    own = jets_of(symbols, residual, unknown)
    if not own:
        return S.One
    top = max(own, key=lambda each: (space_order(symbols, each), max(jet_of(symbols, each).orders, default=0)))
    votes = sum(bool(value > 0) - bool(value < 0) for value in samples.values(partial(residual, top)))
    return S.One if votes * (-1) ** (space_order(symbols, top) // 2) >= 0 else -S.One


def symmetrising_weight(samples: Samples, residual: Expr, unknown: int) -> Expr | None:
    """A positive `w` for which `w*residual` has no odd derivative of the unknown beyond what a flux gives."""
    symbols, logarithm = samples.symbols, S.Zero
    slopes = _logarithmic_slopes(samples, residual, unknown)
    if slopes is None:
        return None
    for axis, slope in slopes.items():
        rest = samples.without(slope - total(symbols, logarithm, axis), {*symbols.probes_in(slope)})
        if rest is None or (part := S.Zero if samples.vanishes(rest) else _integral(samples, rest, axis)) is None:
            return None
        logarithm += part
    if not all(samples.vanishes(total(symbols, logarithm, axis) - slope) for axis, slope in slopes.items()):
        return None
    return _exponential(samples, logarithm)


def balance(samples: Samples, residuals: dict[int, Expr]) -> dict[int, Expr]:
    """A positive constant for each equation of a system, so that each pair act on each other alike."""
    scales: dict[int, Expr] = {}
    while pending := [unknown for unknown in residuals if unknown not in scales]:
        ratios = ((new, old, _ratio(samples, residuals, old, new)) for new in pending for old in scales)
        new, old, ratio = next((each for each in ratios if each[2] is not None), (pending[0], None, S.One))
        scales[new] = ratio * scales.get(old, S.One) if old is not None else S.One
    return scales


def _ratio(samples: Samples, residuals: dict[int, Expr], old: int, new: int) -> Expr | None:
    symbols = samples.symbols
    coupling = [jet for jet in symbols.jets_in(residuals[old]).values() if jet.unknown == new]
    if not coupling:
        return None
    orders = max((jet.orders for jet in coupling), key=sum)
    there, back = partial(residuals[old], symbols.jet(new, orders)), partial(residuals[new], symbols.jet(old, orders))
    if samples.vanishes(back):
        return None
    ratio = samples.without((-1) ** sum(orders) * there / back, symbols.variables(there * back))
    return ratio if ratio is not None and symbols.value(ratio) > 0 else None


def _logarithmic_slopes(samples: Samples, residual: Expr, unknown: int) -> dict[int, Expr] | None:
    """The gradient of `log(w)`, from the two highest orders of the linearised equation."""
    symbols = samples.symbols
    own = jets_of(symbols, residual, unknown)
    order = max((space_order(symbols, symbol) for symbol in own), default=0)
    if order % 2 or not order:
        return None if order else {}

    def coefficient(*axes: int) -> Expr:
        return partial(residual, symbols.jet_along(unknown, *axes))

    slopes, mixed = {}, {}
    for axis in symbols.space:
        leading = coefficient(*[axis] * order)
        if samples.vanishes(leading):
            continue
        wanted = coefficient(*[axis] * (order - 1)) * 2 / order - total(symbols, leading, axis)
        for other in symbols.space if order == 2 else ():
            if other != axis and (cross := coefficient(axis, other) / 2) != 0:
                mixed[axis, other], wanted = cross / leading, wanted - total(symbols, cross, other)
        slopes[axis] = S.Zero if samples.vanishes(wanted) else wanted / leading
    if not mixed or all(slope == 0 for slope in slopes.values()):
        return slopes
    if len(slopes) > MOST_COUPLED_AXES:
        return None
    matrix = sp.Matrix([[mixed.get((row, column), int(row == column)) for column in slopes] for row in slopes])
    solution = matrix.adjugate("laplace") * sp.Matrix([*slopes.values()]) / matrix.det("laplace")
    return dict(zip(slopes, solution, strict=True))


def _integral(samples: Samples, expr: Expr, axis: int) -> Expr | None:
    return antiderivative(samples, expr, samples.symbols.coordinates[axis])


def _exponential(samples: Samples, logarithm: Expr) -> Expr | None:
    """`exp`, with each logarithm in it turned into a power."""
    weight, rest = S.One, S.Zero
    for product, power in multiplied_out(logarithm, lambda part: part.has(sp.log)).items():
        if product.func != sp.log:
            rest += power * product
            continue
        base = product.args[0].args[0] if product.args[0].func == sp.Abs else product.args[0]
        if samples.changes_sign(base):
            return None
        weight *= (base if next(samples.values(base)) > 0 else -base) ** power
    rest = sp.Add(*(term for term in sp.Add.make_args(rest) if not samples.symbols.is_constant(term)))
    if abs(peak := max(samples.values(rest + call(sp.log, weight)))) > LARGEST_LOGARITHM:
        rest -= int(peak)  # keeps the energy near the equation's own size, beside a penalty and within float64
    return weight if rest == 0 else weight * call(sp.exp, rest)
