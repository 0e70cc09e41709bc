"""The equation of a control: its gradient vanishes, but where it is at a bound or acts on nothing.

A bounded control is `clip(N)`, of a network output N that runs on beyond the bounds. With the gradient G and any c > 0,
`G + c*(N - clip(N)) = 0` says that G vanishes between the bounds and points outwards at them (Robinson's normal map,
Math. Oper. Res. 17, 1992). With the cost's curvature for c, N has no kink where the control has one.
"""

from __future__ import annotations

from dataclasses import replace

import sympy as sp
from sympy import Basic, Expr, S

from symnn.derive.algebra.identities import Samples
from symnn.derive.optimal.convexity import is_nonnegative
from symnn.diagnostics import error
from symnn.model.core.calculus import resolve, slope, switches
from symnn.model.core.probes import Inside
from symnn.model.core.problem import Unknown
from symnn.model.core.symbols import exact
from symnn.model.core.trees import call, piecewise, postorder, substitute

Bounds = tuple[Expr | None, Expr | None]


def curvature_of(samples: Samples, gradient: Expr, control: int) -> Expr:
    symbols = samples.symbols
    found = slope(symbols, resolve(symbols, gradient, shapes=False), symbols.jet(control))
    return S.Zero if samples.vanishes(resolve(symbols, found)) else found


def clipped(samples: Samples, unknown: Unknown, control: int, bounds: Bounds) -> Unknown:
    """The control with the trial function that keeps its bounds.

    N starts from zero, so it is shifted by the guess, or else by the bound that is nearest zero. A tie counts as
    free: were the control held everywhere, the first step could not move the states.
    """
    lo, hi = bounds
    if lo is not None and hi is not None and any(not gap >= 0 for gap in samples.values(hi - lo)):
        raise error(unknown.span, f"the bounds of `{unknown.name}` leave it no value", "put the lower one first")
    ends = [(end, test) for end, test in ((lo, sp.Lt), (hi, sp.Gt)) if end is not None]
    beyond = (end for end, test in ends if all(test(0, float(value)) for value in samples.values(end)))
    unknown = replace(unknown, guess=next(beyond, None) if unknown.guess is None else unknown.guess)
    value = _unclipped(samples, unknown, control)
    trial = piecewise(*((end, call(test, value, end)) for end, test in ends), (value, S.true))
    return replace(unknown, trial=trial, trial_span=unknown.span)


def _unclipped(samples: Samples, unknown: Unknown, control: int) -> Expr:
    return samples.symbols.network_jet(control) + (S.Zero if unknown.guess is None else unknown.guess)


def stationary(samples: Samples, gradient: Expr, unknown: Unknown, control: int, jumps: bool) -> Expr:
    """For a control that `jumps`, the solver adds a multiple of N itself, and lets it fall to zero."""
    value, idle = samples.symbols.jet(control), _idle(samples, gradient)
    free = value if unknown.trial is None else _unclipped(samples, unknown, control)
    acting = gradient if jumps or free == value else _projected(samples, gradient, control, free)
    return piecewise((free, idle), (acting, S.true))


def _projected(samples: Samples, gradient: Expr, control: int, free: Expr) -> Expr:
    symbols, value, curvature = samples.symbols, samples.symbols.jet(control), curvature_of(samples, gradient, control)
    if curvature != 0 and not symbols.unknowns_in(curvature) and is_nonnegative(symbols, resolve(symbols, curvature)):
        return substitute(resolve(symbols, gradient, shapes=False), {value: free})
    size = samples.largest(resolve(symbols, curvature)) or 1.0
    return gradient + exact(float(f"{size:.0e}")) * (free - value)


def _idle(samples: Samples, gradient: Expr) -> Basic:
    """The test for where the control is in no equation and has no cost."""
    symbols = samples.symbols
    gradient = resolve(symbols, gradient, shapes=False)
    tests = [
        node
        for node in postorder(gradient)
        if (isinstance(node, sp.Rel) or isinstance(symbols.probes.get(node), Inside))
        and not symbols.unknowns_in(node)
        and switches(symbols, node)
    ]
    plain = [resolve(symbols, test) for test in tests]
    cases = {tuple(bool(symbols.value(test, point)) for test in plain) for point in samples.places() if tests}
    return sp.Or(
        *(
            sp.And(*(test if holds else sp.Not(test, evaluate=False) for test, holds in zip(tests, case, strict=True)))
            for case in sorted(cases)
            if samples.vanishes(resolve(symbols, substitute(gradient, dict(zip(tests, map(S, case), strict=True)))))
        )
    )
