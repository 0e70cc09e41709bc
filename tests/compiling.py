"""Shorthand for the compiler's tests, in which `;` ends a line."""

import torch

from symnn.compiler import compile_text
from symnn.loader import load_program

LINE = "domain x in [0, 1]; unknown u(x); "
ENDS = "; u(0) = 0; u(1) = 1"
SQUARE = "domain x, y in [0, 1]; unknown u(x, y); "
HEAT = "domain x in [0, 1]; time t in [0, 1]; unknown u(x, t); "


def compiled(text, **options):
    return compile_text(text.replace("; ", "\n"), **options)


def program(text, **options):
    result = compiled(text, **options)
    return load_program(result.source, result.data)


def tensor(*values):
    return torch.tensor(values, dtype=torch.float64)


def of_kind(loaded, kind):
    return [term for term in loaded.terms if term.kind == kind]


def applied(kernel, fields, points, normal=()):
    """A kernel's value for given functions of the coordinates, whose derivatives autograd supplies."""
    probes = []
    for probe in kernel.probes:
        if not hasattr(probe, "orders"):
            probes.append(torch.full_like(points[0], normal[probe.axis]))
            continue
        at = dict(probe.at)
        place = [torch.full_like(own, at[axis]) if axis in at else own.clone() for axis, own in enumerate(points)]
        place = [each.requires_grad_() for each in place]
        value = fields[probe.unknown](*place)
        for axis, order in enumerate(probe.orders):
            for _ in range(order):
                value = slope(value, place[axis])
        probes.append(value.detach())
    return kernel.call(*points, *probes)[0] + torch.zeros_like(points[0])


def slope(value, by):
    return torch.autograd.grad((value + 0 * by.sin()).sum(), by, create_graph=True)[0]
