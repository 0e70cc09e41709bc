"""The problems that every solver is given, each with a closed-form truth, and the stopwatch that they share."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, cos, exp, sin

PI = math.pi
TEST_POINTS = 4000
Columns = Sequence[Tensor]
Derivative = Callable[..., Tensor]
"""(unknown, *axes) -> the derivative of that unknown along those axes."""


@dataclass(frozen=True)
class Problem:
    """`u_t - diffusion*laplace(u) + lower(x, u, u_x) = 0`, or steady Navier-Stokes, with the truth on the boundary."""

    feature: str
    text: str
    names: tuple[str, ...]
    box: tuple[tuple[float, float], ...]
    truth: Callable[..., Tensor]
    lower: Callable[[Columns, Tensor, Tensor], Tensor] = lambda x, u, u_x: 0 * u
    diffusion: float = 1.0
    linear: bool = True
    timed: bool = False  # the last coordinate is time
    hole: float = 0.0  # the domain is the unit disk less a concentric disk of this radius
    flow: bool = False  # the unknowns are u, v and p, and the velocity is judged

    @property
    def outputs(self) -> int:
        return 3 if self.flow else 1

    def residuals(self, x: Columns, d: Derivative) -> list[Tensor]:
        def laplace(unknown: int) -> Tensor:
            return sum(d(unknown, axis, axis) for axis in range(len(self.box) - self.timed))

        if self.flow:
            momentum = [d(0) * d(i, 0) + d(1) * d(i, 1) + d(2, i) - self.diffusion * laplace(i) for i in (0, 1)]
            return [*momentum, d(0, 0) + d(1, 1)]
        steady = self.lower(x, d(0), d(0, 0)) - self.diffusion * laplace(0)
        return [steady + d(0, len(self.box) - 1) if self.timed else steady]

    def linearised(self, x: Columns, u: Tensor, u_x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The lower-order part and its derivatives by `u` and `u_x`, for the peers that take Newton steps."""
        u, u_x = u.detach().requires_grad_(), u_x.detach().requires_grad_()
        value = self.lower(x, u, u_x)
        by_u, by_slope = torch.autograd.grad(value.sum(), (u, u_x), materialize_grads=True)
        return value.detach(), by_u, by_slope

    def values(self, points: Tensor) -> Tensor:
        """The truth, a row for each point."""
        return self.truth(*points.double().T).reshape(len(points), -1)

    def inside(self, count: int, seed: int = 0) -> Tensor:
        unit = torch.rand(count, len(self.box), dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
        if self.hole:
            return _polar((self.hole**2 + (1 - self.hole**2) * unit[:, 0]).sqrt(), 2 * PI * unit[:, 1])
        lo, hi = torch.tensor(self.box, dtype=torch.float64).T
        return lo + (hi - lo) * unit

    def boundary(self, count: int) -> Tensor:
        """Points where the solution is given: the boundary and the initial time."""
        if self.hole:
            angles = torch.linspace(0, 2 * PI, count // 2, dtype=torch.float64)
            return torch.cat([_polar(1.0, angles), _polar(self.hole, angles)])
        faces = [(axis, end) for axis, ends in enumerate(self.box) for end in ends][: -1 if self.timed else None]
        points = self.inside(count if len(self.box) > 1 else 2, seed=1)
        for index, (axis, end) in enumerate(faces):
            points[index :: len(faces), axis] = end
        return points


class Trace:
    """Rows of (seconds, relative L2 error). The clock stands still while an error is measured."""

    def __init__(self, problem: Problem) -> None:
        self.points = problem.inside(TEST_POINTS, seed=2)
        self.truth = problem.values(self.points)
        self.rows: list[tuple[float, float]] = []
        self.restart()

    def restart(self) -> None:
        self.began = time.perf_counter()

    def elapsed(self) -> float:
        return time.perf_counter() - self.began

    @contextmanager
    def paused(self) -> Iterator[float]:
        seconds = self.elapsed()
        yield seconds
        self.began = time.perf_counter() - seconds

    def record(self, predict: Callable[[Tensor], Tensor]) -> float:
        with self.paused() as seconds:
            found = torch.as_tensor(predict(self.points)).detach().reshape(len(self.points), -1)
            gap = found[:, : self.truth.shape[1]] - self.truth
            self.rows.append((seconds, float((gap.norm() / self.truth.norm()).nan_to_num(math.inf))))
        return self.rows[-1][1]


def _polar(radius: Tensor | float, angle: Tensor) -> Tensor:
    return torch.stack([radius * cos(angle), radius * sin(angle)], 1)


def _cole_hopf(x: Tensor, t: Tensor) -> Tensor:
    """Burgers' solution as a ratio of Gaussian integrals, by the trapezoid rule."""
    nu, z = 0.01 / PI, torch.linspace(-12, 12, 801, dtype=torch.float64)
    y = x[:, None] - (4 * nu * t[:, None]).sqrt() * z
    return -(torch.softmax(-(z**2) - cos(PI * y) / (2 * PI * nu), 1) * sin(PI * y)).sum(1)


def _bratu(x: Tensor) -> Tensor:
    theta = 1.0
    for _ in range(200):
        theta = 2 * math.cosh(theta / 4)
    return -2 * torch.log(torch.cosh((x - 0.5) * theta / 2) / math.cosh(theta / 4))


def _kovasznay(x: Tensor, y: Tensor) -> Tensor:
    rate = 10 - np.sqrt(100 + 4 * PI**2)
    return torch.stack([1 - exp(rate * x) * cos(2 * PI * y), rate / (2 * PI) * exp(rate * x) * sin(2 * PI * y)], 1)


def _peak(x: Tensor, y: Tensor) -> Tensor:
    return exp(-500 * ((x - 0.4) ** 2 + (y - 0.6) ** 2))


def _bump(x: Columns) -> Tensor:
    return sin(PI * x[0]) * sin(2 * PI * x[1])


def _cube(x: Columns) -> Tensor:
    return _bump(x) * sin(3 * PI * x[2])


def _sines(x: Columns) -> Tensor:
    return sum(sin(PI * column / 2) for column in x)


UNIT = (0.0, 1.0)
LINE = "domain x in [0, 1]\nunknown u(x)\n"
SQUARE = "domain x, y in [0, 1]\nunknown u(x, y)\nu = 0 on boundary\n"
STRIP = "domain x in [-1, 1]\ntime t in [0, 1]\nunknown u(x, t)\nu = 0 on boundary\n"

PROBLEMS = {
    "sine": Problem(
        "linear ODE",
        LINE + "-u'' - pi^2/4*u = 0\nu(0) = 0\nu(1) = 1\n",
        ("x",),
        (UNIT,),
        lambda x: sin(PI * x / 2),
        lambda x, u, u_x: -(PI**2) / 4 * u,
    ),
    "layer": Problem(
        "boundary layer",
        LINE + "-0.002*u'' + u' = 1\nu = 0 on boundary\n",
        ("x",),
        (UNIT,),
        lambda x: x - exp((x - 1) / 0.002),
        lambda x, u, u_x: u_x - 1,
        diffusion=0.002,
    ),
    "bratu": Problem(
        "nonlinear ODE",
        LINE + "u'' + 2*exp(u) = 0\nu = 0 on boundary\n",
        ("x",),
        (UNIT,),
        _bratu,
        lambda x, u, u_x: -2 * exp(u),
        linear=False,
    ),
    "peak": Problem(
        "narrow source",
        SQUARE + "let s = 500*((x - 0.4)^2 + (y - 0.6)^2)\nlaplace(u) = 2000*(s - 1)*exp(-s)\n",
        ("x", "y"),
        (UNIT, UNIT),
        _peak,
        lambda x, u, u_x: 0 * u + 2000 * (500 * ((x[0] - 0.4) ** 2 + (x[1] - 0.6) ** 2) - 1) * _peak(*x),
    ),
    "helmholtz": Problem(
        "oscillation",
        SQUARE + "param k = 8*pi\n-laplace(u) - k^2*u = k^2*sin(k*x)*sin(k*y)\n",
        ("x", "y"),
        (UNIT, UNIT),
        lambda x, y: sin(8 * PI * x) * sin(8 * PI * y),
        lambda x, u, u_x: -64 * PI**2 * (u + sin(8 * PI * x[0]) * sin(8 * PI * x[1])),
    ),
    "cubic": Problem(
        "nonlinear PDE",
        SQUARE + "let s = sin(pi*x)*sin(2*pi*y)\n-laplace(u) + 10*u^3 = 5*pi^2*s + 10*s^3\n",
        ("x", "y"),
        (UNIT, UNIT),
        lambda *x: _bump(x),
        lambda x, u, u_x: 10 * u**3 - 5 * PI**2 * _bump(x) - 10 * _bump(x) ** 3,
        linear=False,
    ),
    "ring": Problem(
        "curved domain",
        "domain x, y in disk((0, 0), 1) - disk((0, 0), 0.3)\nunknown u(x, y)\nlaplace(u) = 0\n"
        "u = log(x^2 + y^2) + exp(x)*cos(y) on boundary\n",
        ("x", "y"),
        ((-1.0, 1.0), (-1.0, 1.0)),
        lambda x, y: torch.log(x**2 + y**2) + exp(x) * cos(y),
        hole=0.3,
    ),
    "heat": Problem(
        "diffusion in time",
        STRIP + "u_t = 0.1*u_xx\nu(x, 0) = sin(pi*x) + sin(3*pi*x)/2\n",
        ("x", "t"),
        ((-1.0, 1.0), UNIT),
        lambda x, t: exp(-0.1 * PI**2 * t) * sin(PI * x) + exp(-0.9 * PI**2 * t) * sin(3 * PI * x) / 2,
        diffusion=0.1,
        timed=True,
    ),
    "burgers": Problem(
        "steep front",
        STRIP + "u_t + u*u_x = 0.01/pi*u_xx\nu(x, 0) = -sin(pi*x)\n",
        ("x", "t"),
        ((-1.0, 1.0), UNIT),
        _cole_hopf,
        lambda x, u, u_x: u * u_x,
        diffusion=0.01 / PI,
        linear=False,
        timed=True,
    ),
    "cube": Problem(
        "three dimensions",
        "domain x, y, z in [0, 1]\nunknown u(x, y, z)\nu = 0 on boundary\n"
        "-laplace(u) = 14*pi^2*sin(pi*x)*sin(2*pi*y)*sin(3*pi*z)\n",
        ("x", "y", "z"),
        (UNIT,) * 3,
        lambda *x: _cube(x),
        lambda x, u, u_x: 0 * u - 14 * PI**2 * _cube(x),
    ),
    "kovasznay": Problem(
        "Navier-Stokes",
        "domain x in [-0.5, 1], y in [-0.5, 1.5]\nunknown u(x, y), v(x, y), p(x, y)\n"
        "let rate = 10 - sqrt(100 + 4*pi^2)\nu*u_x + v*u_y + p_x = laplace(u)/20\nu*v_x + v*v_y + p_y = laplace(v)/20\n"
        "u_x + v_y = 0\nu = 1 - exp(rate*x)*cos(2*pi*y) on boundary\n"
        "v = rate/(2*pi)*exp(rate*x)*sin(2*pi*y) on boundary\np(0, 0) = 0\n",
        ("x", "y"),
        ((-0.5, 1.0), (-0.5, 1.5)),
        _kovasznay,
        diffusion=1 / 20,
        linear=False,
        flow=True,
    ),
    "five": Problem(
        "five dimensions",
        "domain a, b, c, d, f in [0, 1]\nunknown u(a, b, c, d, f)\n"
        "let g = sin(pi*a/2) + sin(pi*b/2) + sin(pi*c/2) + sin(pi*d/2) + sin(pi*f/2)\n"
        "-laplace(u) = pi^2/4*g\nu = g on boundary\ntrain boundary = penalty\n",
        ("a", "b", "c", "d", "f"),
        (UNIT,) * 5,
        lambda *x: _sines(x),
        lambda x, u, u_x: 0 * u - PI**2 / 4 * _sines(x),
    ),
}
