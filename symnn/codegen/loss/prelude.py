"""Helpers for the generated loss. Those in use are copied into `model.py`; this is never imported.

A sample is a pair: a tensor with a row for each coordinate (and on an outline, for each component of the normal), and
weights that integrate. A range is a number where a coordinate is fixed, and otherwise (lo, *breaks, hi).
"""
# mypy: ignore-errors
# ruff: noqa: F821

import itertools
import math

import torch


def _tracked(*values, like=0.0):
    """Fresh tensors of one shape, to differentiate by."""
    tensors = torch.broadcast_tensors(*(torch.as_tensor(each, dtype=torch.float64) for each in (like, *values)))
    return [each.detach().clone().requires_grad_() for each in tensors[1:]]


def _outputs(net, *place):
    """The network's columns. It runs in its own precision and on its own device."""
    points = torch.stack(place, -1)
    columns = net(points.view(-1, len(place)).to(next(net.parameters(), points)))
    return columns.to(points).reshape(*place[0].shape, -1).unbind(-1)


def _diff(f, x):
    return torch.autograd.grad(f.sum(), x, create_graph=True, materialize_grads=True)[0] if f.requires_grad else 0 * x


def _mean(term, net, sample):
    return term(net, *sample[0]).expand_as(sample[1]) / len(sample[1]) ** 0.5


def _penalty(term, net, sample):
    return term(net, *sample[0]).expand_as(sample[1]) * PENALTY**0.5


def _integral(term, net, sample, *tests):
    return (term(net, *tests, *sample[0]) * sample[1]).sum()


def _misfit(term, net, data, index, noise=1.0):
    if not data:
        raise ValueError('this loss needs `data`: a {"points": ..., "values": ...} for each entry of PROGRAM["data"]')
    points, values = (torch.as_tensor(data[index][key], dtype=torch.float64) for key in ("points", "values"))
    return (term(net, *points.T) - values) / (noise * math.sqrt(sum(len(each["values"]) for each in data)))


def _nodes(count, power=0.0):
    """Gauss's rule for the integral of s^power f(s) over [0, 1], by Golub and Welsch's method."""
    k = torch.arange(1, count, dtype=torch.float64)
    n = 2 * k + power
    middle = torch.cat([k.new_tensor([power / (power + 2)]), power**2 / (n * (n + 2))])
    nodes, vectors = torch.linalg.eigh(middle.diag() + (2 * k * (k + power) / n / (n**2 - 1) ** 0.5).diag(-1))
    return (nodes + 1) / 2, vectors[0] ** 2 / (power + 1)


def _product(line, count, ranges):
    side = math.ceil(count ** (1 / max(1, sum(isinstance(each, tuple) for each in ranges))) - 1e-9)
    lines = [
        line(side, each) if isinstance(each, tuple) else torch.tensor([[each], [1]], dtype=float) for each in ranges
    ]
    points, weights = (torch.cartesian_prod(*rows).view(-1, len(ranges)) for rows in zip(*lines, strict=True))
    return points.T, weights.prod(1)


def _gauss(count, *ranges):
    def line(side, edges):
        even = torch.linspace(edges[0], edges[-1], 1 + math.ceil(side / 128), dtype=torch.float64)
        edges = torch.cat([even, even.new_tensor(edges)]).unique()[:, None]
        nodes, weights = _nodes(max(2, math.ceil(side / (len(edges) - 1))))
        return (edges[:-1] + edges.diff(dim=0) * nodes).flatten(), (edges.diff(dim=0) * weights).flatten()

    return _product(line, count, ranges)


def _grid(count, *ranges):
    def line(side, edges):
        nodes = torch.linspace(edges[0], edges[-1], max(2, side), dtype=torch.float64)
        return nodes, torch.full_like(nodes, (edges[-1] - edges[0]) / len(nodes))

    return _product(line, count, ranges)


def _scaled(unit, ranges):
    ends = unit.new_tensor([(each[0], each[-1]) if isinstance(each, tuple) else (each, each) for each in ranges])
    size = math.prod(each[-1] - each[0] for each in ranges if isinstance(each, tuple))
    return ends[:, :1] + ends.diff() * unit.T, torch.full_like(unit[:, 0], size / len(unit))


def _random(count, *ranges):
    return _scaled(torch.rand(count, len(ranges), dtype=torch.float64), ranges)


def _sobol(count, *ranges):
    engine = torch.quasirandom.SobolEngine(len(ranges), scramble=True)
    return _scaled(engine.draw(count, dtype=torch.float64) + 0.5**31, ranges)


def _kept(test, draw, count, *ranges):
    """About `count` points that pass a test."""
    asked = count
    while True:
        points, weights = draw(asked, *ranges)
        keep = torch.as_tensor(test(*points[: len(ranges)])).expand(len(weights))
        if keep.sum() >= 0.8 * count or asked > 300 * count:
            break
        asked = math.ceil(asked * min(10, 1.1 * count / max(1, int(keep.sum()))))
    if not keep.any():
        raise ValueError(f"none of {asked} points lies in this part of the domain; ask for more")
    return points[:, keep], weights[keep]


def _outline(count, *ranges):
    """Where lines along the axes of space pierce the outline. Each stands for its share of a face, times |n_axis|."""
    dim, found = len(SURFACES[0][1]), []
    sizes = [each[-1] - each[0] for each in ranges[:dim]]
    for (surface, reach), axis in itertools.product(SURFACES, range(dim)):
        box = *reach[:axis], sum(reach[axis]) / 2, *reach[axis + 1 :], *ranges[dim:]
        feet, shares = _sobol(max(8, count // len(SURFACES)), *box)
        step = sizes[axis] * torch.eye(len(ranges), dtype=torch.float64)[:, axis, None]
        before, c, after = (surface(*(feet + k * step)[:dim]) for k in (-1, 0, 1))
        a, b = (after + before) / 2 - c, (after - before) / 2
        larger = -(b + (b * b - 4 * a * c).sqrt().copysign(b)) / 2
        for root in (c / larger, larger / a):
            points = feet + root * step
            place = _tracked(*points[:dim])
            normals = torch.stack([_diff(surface(*place), each).detach() for each in place])
            normals = normals / normals.norm(dim=0)
            behind, ahead = (inside(*(points[:dim] + k * 1e-7 * max(sizes) * normals)) for k in (-1, 1))
            keep = (root.abs() <= 1) & (behind != ahead) & (shares > 0)
            rows = torch.cat([points, torch.where(behind, normals, -normals), (shares * normals[axis].abs())[None]])
            found.append(rows[:, keep])
    rows = torch.cat(found, 1)
    return rows[:-1], rows[-1]


def _ball(count, *ranges, hollow=False):
    """Random points in a ball, or on its surface. In many dimensions it is next to none of its box."""
    dim, (points, weights) = len(SURFACES[0][1]), _sobol(count, *ranges)
    ends = points.new_tensor(SURFACES[0][1])
    normals, radius = torch.nn.functional.normalize(torch.randn_like(points[:dim]), dim=0), ends.diff()[0] / 2
    depth = 1 if hollow else torch.rand_like(weights) ** (1 / dim)
    points[:dim] = ends.mean(1, keepdim=True) + radius * depth * normals
    weights = weights * (math.pi / 4) ** (dim / 2) / math.gamma(dim / 2 + 1)
    return (torch.cat([points, normals]), weights * dim / radius) if hollow else (points, weights)


def _sphere(count, *ranges):
    return _ball(count, *ranges, hollow=True)


def _radial(axis, power, sample):
    return sample[0], sample[1] * 2 * power * math.pi * sample[0][axis] ** power


def _between(lower, upper, kink):
    """Nodes and weights for each row's integral. They crowd at the limits and the kink, where kernels are singular."""
    lower, upper, kink = (each.detach()[..., None] for each in _tracked(lower, upper, kink))
    cut = torch.where((kink - lower) * (upper - kink) > 0, kink, (lower + upper) / 2)
    nodes, weights = _nodes(20)
    share, slope = torch.sin(math.pi * nodes / 2) ** 2, math.pi / 2 * torch.sin(math.pi * nodes) * weights
    places = torch.cat([lower + (cut - lower) * share, cut + (upper - cut) * share], -1)
    return places, torch.cat([(cut - lower) * slope, (upper - cut) * slope], -1)


def _memory(t, start, order):
    """Nodes and weights that take Caputo's derivative from the next whole one, which may be singular at the start."""
    power, span = math.ceil(order) - order - 1, t.detach()[..., None] - start
    (early, early_weights), (late, late_weights) = _nodes(24), _nodes(12, power)
    nodes = torch.cat([early**8 / 2, 1 - late / 2])
    weights = torch.cat([4 * early**7 * early_weights * (1 - early**8 / 2) ** power, late_weights / 2 ** (power + 1)])
    return start + span * nodes, span ** (power + 1) * weights / math.gamma(power + 1)


class _Legendre(torch.nn.Module):
    """Polynomials of total degree below `count` on a box."""

    def __init__(self, count, ranges, outputs):
        super().__init__()
        choices = itertools.combinations_with_replacement(range(len(ranges) + 1), count - 1)
        self.count, self.ranges = count, torch.nn.Buffer(torch.tensor(ranges, dtype=torch.float64))
        self.powers = [[choice.count(axis) for axis in range(len(ranges))] for choice in choices]
        self.weight = torch.nn.Parameter(self.ranges.new_zeros(len(self.powers), outputs))

    def forward(self, points):
        z = (2 * points - self.ranges.sum(1)) / self.ranges.diff()[:, 0]
        table = [torch.ones_like(z), z]
        for k in range(1, self.count - 1):
            table.append(((2 * k + 1) * z * table[k] - k * table[k - 1]) / (k + 1))
        along = zip(torch.stack(table, -1).unbind(-2), zip(*self.powers, strict=True), strict=True)
        return math.prod(values[:, list(powers)] for values, powers in along) @ self.weight


def _orthonormal(tests, norm):
    """The tests, and the combinations of them that are orthonormal in a norm, given as its square."""
    slope = _diff(norm(tests) / 2, tests.weight).flatten()
    gram = torch.stack([torch.autograd.grad(each, tests.weight, retain_graph=True)[0].flatten() for each in slope])
    values, vectors = torch.linalg.eigh(gram)
    keep = values > 1e-14 * values[-1]
    return tests, vectors[:, keep] / values[keep].sqrt()
