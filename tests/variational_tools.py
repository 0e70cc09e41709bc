"""A stand-in network that is any torch function, differentiated by autograd, and integrals of a program's terms."""

import numpy as np
import torch

from symnn.compiler import compile_text
from symnn.loader import load_program
from symnn.runtime.evaluate import evaluate, values
from symnn.runtime.quadrature import radial_measure, rule

ORDER = 28


def program_of(text, **train):
    compiled = compile_text(text, "case.pde", train=train)
    return load_program(compiled.source, compiled.data)


def derivative(value, points, *axes):
    for axis in axes:
        value = torch.autograd.grad((value + 0 * points.sum(1).sin()).sum(), points, create_graph=True)[0][:, axis]
    return value


class Analytic:
    """`function(*columns)` gives a list of outputs."""

    def __init__(self, function):
        self.function = function

    def jets(self, points, wanted):
        points = points if points.requires_grad else points.clone().requires_grad_()
        outputs = self.function(*points.T)
        axes = lambda orders: [axis for axis, order in enumerate(orders) for _ in range(order)]  # noqa: E731
        return torch.stack([derivative(outputs[unknown], points, *axes(orders)) for unknown, orders in wanted])


def waves(program, seed):
    """A random smooth function for each unknown, constant along the coordinates that it does not have."""
    rng = np.random.default_rng(seed)
    draws = [torch.tensor(rng.normal(size=(3, len(program.coordinates) + 2))) for _ in program.unknowns]

    def function(*x):
        return [
            sum(
                0.3 * row[-1] * torch.sin(row[-2] + 0 * x[0] + sum(row[a] * x[a] for a in unknown.axes)) for row in rows
            )
            for unknown, rows in zip(program.unknowns, draws, strict=True)
        ]

    return function


def solution(program, function, points):
    """Points to differentiate by, and the unknowns there."""
    points = torch.as_tensor(np.asarray(points), dtype=torch.float64).clone().requires_grad_()
    return points, values(program, Analytic(function), points)


def quadrature(program, where):
    lo, hi = torch.tensor([[[each.lo, each.hi] for each in program.coordinates]], dtype=torch.float64).unbind(-1)
    found = rule(program, where, lo, hi, ORDER)
    return found.points, found.weights * radial_measure(program, found.points), found.normals


def integral(program, function, term, times=lambda points: 1):
    points, weights, normals = quadrature(program, term.where)
    return (weights * times(points) * evaluate(program, Analytic(function), term.kernel, points, normals=normals)).sum()


def energy_slope(program, function, direction):
    """The derivative of the whole energy as the network moves in a direction."""
    step = torch.zeros((), dtype=torch.float64, requires_grad=True)

    def moved(*x):
        return [u + step * v for u, v in zip(function(*x), direction(*x), strict=True)]

    energy = sum(integral(program, moved, term) for term in program.terms if term.kind == "energy")
    return torch.autograd.grad(energy, step)[0].item()


def weak_residual(program, function, test):
    def against(term):
        return lambda points: Analytic(test).jets(points, [(term.against.unknown, term.against.orders)])[0]

    return sum(integral(program, function, term, against(term)) for term in program.terms if term.kind == "weak").item()
