"""Families whose reports are derivatives by parameters. The truth is the derivative of a closed form."""

from __future__ import annotations

from collections.abc import Sequence

import sympy as sp

from manufactured.draft import Draft


class Parameters:
    """Declares `param`s, and reports derivatives by a random few of them."""

    def __init__(self, draft: Draft, **values: float) -> None:
        self.draft = draft
        self.values = {sp.Symbol(name, real=True): sp.Rational(f"{float(value):.4g}") for name, value in values.items()}
        self.sizes = {symbol: abs(value) for symbol, value in self.values.items()}
        draft.lines += [f"param {symbol} = {float(value):g}" for symbol, value in self.values.items()]

    def slopes(self, quantities: Sequence[tuple[str, sp.Expr]], count: int, by: int = 1) -> None:
        """Of so many of the quantities, each by one of `by` parameters, written in place or through a report's name."""
        draft, moved = self.draft, self.draft.rng.permutation(list(self.values))[:by]
        for index in draft.rng.permutation(len(quantities))[:count]:
            (formula, truth), symbol = quantities[index], draft.pick(*moved)
            value = float(truth.evalf(30, subs=self.values))
            if " at " in formula or " where " in formula or draft.chance(0.3):
                draft.report(f"q{index}", formula, value)
                formula = f"q{index}"
            slope = float(truth.diff(symbol).subs(self.values).evalf(30))
            size = max(abs(slope), abs(value) / float(self.sizes[symbol]))
            draft.report(f"s{index}", f"diff({formula}, {symbol})", slope, size)


def _fin(draft: Draft) -> None:
    """Both ends move, and the far one has a Robin condition."""
    length, start = draft.size(), draft.pick(0, 0, -0.5, 2)
    m = draft.decades(-0.5, 1.3) / length
    ends = {"a": start * length, "b": (start + 1) * length, "c": (start + draft.number(0.1, 0.9)) * length}
    given = Parameters(draft, **ends, m=m, h=m * draft.number(0, 3) + m / 10, T0=draft.size())
    a, b, c, m, h, level = given.values
    given.sizes |= dict.fromkeys((a, b, c), length)
    draft.lines += ["domain x in [a, b]", "unknown T(x)", draft.pick("T'' = m^2*T", "diff(T_x, x)/m = m*T")]
    draft.lines += [
        draft.pick("T(a) = T0", "T = T0 on x = a"),
        draft.pick("T'(b) + h*T(b) = 0", "dn(T) = -h*T on x = b"),
    ]
    x = sp.Symbol("x")
    shape = m * sp.cosh(m * (b - x)) + h * sp.sinh(m * (b - x))
    exact = level * shape / shape.subs(x, a)
    flux = -exact.diff(x)
    quantities = [
        ("-T'(a)", flux.subs(x, a)),
        ("T(c)", exact.subs(x, c)),
        ("T_x at x = (a + c)/2", -flux.subs(x, (a + c) / 2)),
        ("integral(T)", (flux.subs(x, a) - flux.subs(x, b)) / m**2),
        ("integral(T(s), s, a, c)", (flux.subs(x, a) - flux.subs(x, c)) / m**2),
        ("maximum(T)", level),
    ]
    given.slopes(quantities, 3, by=3)


def _layers(draft: Draft) -> None:
    """Heat is made in the first of two layers, in a slab or a sphere."""
    length, k, ball = draft.size(), draft.size(), draft.chance(0.5)
    inner = length * draft.pick(draft.number(0.2, 0.8), draft.decades(-3, -1))
    given = Parameters(draft, d=inner, L=length, k1=k, k2=k * draft.decades(-3, 3), f=draft.size())
    d, outer, k1, k2, f = given.values
    test = draft.pick("r < d", "r/d < 1", "d >= r")
    draft.lines += ["domain r in [0, L]", "unknown u(r)", f"let k = k1 if {test} else k2", "u(L) = 0"]
    draft.lines += ["spherical r"] if ball else ["u'(0) = 0"]
    draft.lines += [f"{'div(k*grad(u))' if ball else 'diff(k*u_r, r)'} + (f if {test} else 0) = 0"]
    middle = f * d**3 / (3 * k2) * (1 / d - 1 / outer) if ball else f * d * (outer - d) / k2
    top = middle + f * d**2 / ((6 if ball else 2) * k1)
    flux = f * d**3 / (3 * outer**2) if ball else f * d
    given.slopes([("u(0)", top), ("maximum(u)", top), ("u(d)", middle), ("-k*u_r at r = L", flux)], 3, by=2)


def _growth(draft: Draft) -> None:
    """Logistic growth that turns to decay at a given time."""
    span, room = draft.size(), draft.size()
    rates = {"g": draft.number(5, 12) / span, "k": draft.number(1, 8) / span}
    given = Parameters(
        draft, **rates, K=room, y0=room * draft.number(0.1, 0.3), s=span * draft.number(0.5, 0.8), E=span
    )
    g, k, room, start, switch, end = given.values
    draft.lines += ["time t in [0, E]", "unknown y(t)", "y' = g*y*(1 - y/K) if t < s else -k*y", "y(0) = y0"]
    top = room / (1 + (room / start - 1) * sp.exp(-g * switch))
    before = room / g * sp.log(1 + start / room * (sp.exp(g * switch) - 1))
    quantities = [
        ("y(E)", top * sp.exp(-k * (end - switch))),
        ("maximum(y)", top),
        ("t where y = K/2", sp.log(room / start - 1) / g),
        ("integral(y(t), t, 0, E)", before + top * (1 - sp.exp(-k * (end - switch))) / k),
    ]
    given.slopes(quantities, 3, by=3)


def _cooling(draft: Draft) -> None:
    """One mode of the heat equation, with an insulated end."""
    length, span = draft.size(), draft.size()
    given = Parameters(draft, L=length, E=span, D=draft.number(0.4, 2) * length**2 / span, A=draft.size())
    length, end, rate, height = given.values
    draft.lines += ["domain x in [0, L]", "time t in [0, E]", "unknown u(x, t)", "u_t = D*u_xx"]
    draft.lines += ["u(x, 0) = A*sin(pi*x/(2*L))", "u(0, t) = 0", draft.pick("u_x(L, t) = 0", "dn(u) = 0 on x = L")]
    decay = rate * (sp.pi / (2 * length)) ** 2
    left = height * sp.exp(-decay * end)
    quantities = [
        ("u(L, E)", left),
        ("integral(u) at t = E", left * 2 * length / sp.pi),
        ("maximum(u) at t = E", left),
        ("t where u(L, t) = A/2", sp.log(2) / decay),
    ]
    given.slopes(quantities, 2, by=2)


def _string(draft: Draft) -> None:
    length, free = draft.size(), draft.chance(0.5)
    given = Parameters(draft, L=length, c=draft.size(), rho=draft.size())
    length, c, rho = given.values
    draft.lines += ["domain x in [0, L]", "unknown u(x)", "eigenvalue E", "-c*u'' = E*rho*u", "u(0) = 0"]
    draft.lines += ["u'(L) = 0" if free else "u(L) = 0"]
    value = c / rho * (sp.pi / length / (1 + free)) ** 2
    given.slopes([("E", value), ("sqrt(E)", sp.sqrt(value)), ("maximum(u)", sp.sqrt(2 / length))], 2, by=2)


def _pipe(draft: Draft) -> None:
    """An elliptical section, or a round one whose wall slips or which has a core."""
    size, kind = draft.size(), draft.pick("ellipse", "slip", "core")
    draft.tolerance = max(draft.tolerance, 1e-6 if kind == "core" else 0)
    given = Parameters(draft, a=size, b=size * draft.number(0.3, 0.7), x0=size * draft.pick(0, 1, -3), G=draft.size())
    a, b, middle, load = given.values
    given.sizes[middle] = given.sizes[a]
    shape = {
        "ellipse": "ellipse((x0, 0), a, b)",
        "slip": "disk((x0, 0), a)",
        "core": "disk((x0, 0), a) - disk((x0, 0), b)",
    }
    draft.lines += [f"domain x, y in {shape[kind]}", "unknown u(x, y)", "-laplace(u) = G"]
    draft.lines += [f"{'b*dn(u) + u' if kind == 'slip' else 'u'} = 0 on boundary"]
    if kind == "core":
        flow = sp.pi * load / 8 * (a**4 - b**4 - (a**2 - b**2) ** 2 / sp.log(a / b))
        quantities = [("integral(u)", flow), ("integral(dn(u) on boundary)", -load * sp.pi * (a**2 - b**2))]
    elif kind == "slip":
        quantities = [("u(x0, 0)", load * (a**2 / 4 + a * b / 2)), ("integral(u on boundary)", sp.pi * load * a**2 * b)]
    else:
        top = load * a**2 * b**2 / (2 * (a**2 + b**2))
        quantities = [("maximum(u)", top), ("integral(u)", top * sp.pi * a * b / 2), ("u_y(x0, b)", -2 * top / b)]
    given.slopes(quantities, 2)


def slopes(draft: Draft) -> None:
    """Derivatives by coefficients, ends, interfaces, switching times and the dimensions of shapes."""
    draft.pick(_fin, _fin, _layers, _layers, _growth, _growth, _cooling, _string, _pipe, _pipe)(draft)


SHARES = {slopes: 2}
