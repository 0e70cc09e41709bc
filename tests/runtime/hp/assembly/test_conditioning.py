"""Lengths and coefficients of very different sizes, against closed forms."""

import math

import numpy as np
import pytest
import torch
from compiling import LINE, SQUARE, program
from scipy import integrate

import symnn
from symnn.runtime.hp.adapt.initial_mesh import InitialMesh
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.assembly.weighted import WeightedSystem
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.quadrature import Domain

ENDS, PINNED, SIDES = (
    "u(0) = 0; u(1) = 1",
    "u = 0 on boundary; u'' = 0 on boundary",
    "u_y = 0 on y = 0; u_y = 0 on y = 1",
)


def load(place, width):
    return f"exp(-((x - {place})/{width})^2)/({width}*sqrt(pi))"


def share_of_resistance(conductivity, place):
    parts = [integrate.quad(lambda x: 1 / conductivity(x), *ends, epsrel=1e-11)[0] for ends in ((0, place), (place, 1))]
    return parts[0] / sum(parts)


CASES = {
    "island": (LINE + f"let k = 1 if 0.3 < x < 0.6 else 1e-13; diff(k*u', x) = 0; {ENDS}", 0.45, 3 / 7),
    "thin film": (LINE + f"let k = 1e-7 if 0.5 < x < 0.5000001 else 1; diff(k*u', x) = 0; {ENDS}", 0.25, 0.125),
    "smooth island": (
        LINE + f"diff((1e-10 + exp(-((x - 0.4)/0.03)^2))*u', x) = 0; {ENDS}",
        0.4,
        share_of_resistance(lambda x: 1e-10 + math.exp(-(((x - 0.4) / 0.03) ** 2)), 0.4),
    ),
    "no divergence form": (LINE + f"exp(25*x)*u'' = 2*exp(25*x); {ENDS}", 0.6, 0.36),
    "string": (LINE + f"-u'' = {load(0.37, 1e-9)}; u = 0 on boundary", 0.8, 0.074),
    "third order": (LINE + f"u''' = {load(0.5, 1e-7)}; u(0) = 0; u'(0) = 0; u(1) = 1/8", 0.75, 1 / 32),
    "beam": (LINE + f"u'''' = {load(0.5, 1e-7)}; {PINNED}", 0.5, 1 / 48),
    "rigid span": (
        LINE + f"let k = 1e10 if 0.3 < x < 0.7 else 1; diff(k*u'', x, x) = 1; {PINNED}",
        0.5,
        0.3**3 / 6 - 0.3**4 / 8,
    ),
    "mixed orders": (
        f"domain x in [0, 1]; unknown v(x), u(x); -v'' = {load(0.5, 1e-8)}; u' = v; v = 0 on boundary; u(0) = 0",
        1.0,
        1 / 8,
    ),
    "line load": (SQUARE + f"-laplace(u) = {load(0.37, 1e-7)}; u = 0 on x = 0; u = 0 on x = 1; {SIDES}", 0.8, 0.074),
    "graded plate": (
        SQUARE + f"div(grad(u)/cosh(30*(x - 0.47))^1.3) = 0; u = 0 on x = 0; u = 1 on x = 1; {SIDES}",
        0.47,
        share_of_resistance(lambda x: math.cosh(30 * (x - 0.47)) ** -1.3, 0.47),
    ),
    "disk in a uniform field": (
        SQUARE + "let k = 1e9 if inside(disk((0.45, 0.5), 0.25)) else 1; div(k*grad(u)) = 0; "
        "u = 1 + (x - 0.45)*(1 - 0.0625/((x - 0.45)^2 + (y - 0.5)^2)) on boundary",
        0.5,
        1.0,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_balance_of_fluxes_is_kept(name):
    text, place, truth = CASES[name]
    solution = symnn.solve(text.replace("; ", "\n"), train={"tolerance": 1e-6})
    found = solution(x=place, y=0.5) if text.startswith(SQUARE) else solution(x=place)
    assert solution.summary["status"] == "converged"
    assert (found["u"] if isinstance(found, dict) else found) == pytest.approx(truth, rel=2e-6)


def test_a_weighted_system_does_not_depend_on_the_order_of_calls():
    loaded = program(LINE + "let k = 1 if x < 0.3 else 5; diff(k*(1 + u^2)*u', x) = integral(u^3); " + ENDS)
    space = FunctionSpace(InitialMesh(Domain(loaded)).first_mesh(), 6, torch.device("cpu"))
    system, (here, there) = System(space, loaded.terms), space.random(2, 0)
    at = system.evaluate(here)
    weighted = WeightedSystem.at(system, at, here.new_ones(1))
    residuals, jacobian = weighted.linearise(system.evaluate(here))
    elsewhere = system.evaluate(there)
    WeightedSystem.at(system, elsewhere, 100 * here.new_ones(1)).linearise(elsewhere)
    again, same = weighted.linearise(at)
    assert np.array_equal(again, residuals) and np.array_equal(same.dense, jacobian.dense)
