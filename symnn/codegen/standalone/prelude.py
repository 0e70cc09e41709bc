"""Networks and optimizers for a standalone script. Those in use are copied into it; this is never imported.

An optimizer yields each loss with the weights that gave it, and ends when no step lowers the loss.
"""
# mypy: ignore-errors
# ruff: noqa: F821

import itertools
import math
import time

import torch


class _Columns(torch.nn.ModuleList):
    """A module for each unknown, times the size that the unknown is expected to have."""

    def __init__(self, parts):
        super().__init__(parts)
        self.scales = torch.nn.Buffer(torch.ones(len(parts)))

    def forward(self, points):
        return torch.cat([part(points) for part in self], 1) * self.scales


class _Sum(torch.nn.ModuleList):
    def forward(self, points):
        return sum(part(points) for part in self)


class _Layers(torch.nn.Module):
    """A perceptron on the coordinates, mapped to [-1, 1]. With one hidden layer it has no output bias."""

    def __init__(self, activation, *widths):
        super().__init__()
        self.activation, self.ranges = activation, torch.nn.Buffer(torch.tensor(RANGES, dtype=torch.float64))
        self.hidden = torch.nn.ModuleList(torch.nn.Linear(*pair) for pair in itertools.pairwise((len(RANGES), *widths)))
        self.output = torch.nn.Linear(widths[-1], 1, bias=len(widths) > 1)
        for layer in self.hidden:
            torch.nn.init.normal_(layer.weight, std=(2 if activation is torch.sigmoid else 1) / layer.in_features**0.5)

    def forward(self, points):
        signal = (2 * points - self.ranges.sum(1)) / self.ranges.diff()[:, 0]
        for layer in self.hidden:
            signal = self.activation(layer(signal))
        return self.output(signal)


class _Muntz(torch.nn.Module):
    """A sum of real powers of one coordinate, with a constant if that starts at zero."""

    def __init__(self, count, axis):
        super().__init__()
        self.axis, self.powers = axis, torch.nn.Parameter(torch.arange(count) + torch.rand(count))
        self.output = torch.nn.Linear(count, 1, bias=RANGES[axis][0] == 0)

    def forward(self, points):
        return self.output((points[:, self.axis, None] + 1e-60) ** self.powers)


class _Number(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.value = torch.nn.Parameter(torch.ones(1))

    def forward(self, points):
        return self.value.expand(len(points), 1)


def _weights(net):
    return torch.cat([each.detach().flatten() for each in net.parameters()])


def _assign(net, weights):
    torch.nn.utils.vector_to_parameters(weights.clone(), net.parameters())


def _run(net, optimizer, steps, deadline, judge=None):
    """Takes the steps, and leaves the network with the weights of least loss, or those that `judge` scores lowest."""
    least, best = math.inf, _weights(net)
    for step, (value, weights) in enumerate(optimizer):
        if judge is None and (value < least or weights is None):
            least, best = value, weights
        elif judge and step % 10 == 0 and (score := judge(net).item()) < least:
            least, best = score, _weights(net)
        if step % max(1, steps // 10) == 0:
            print(f"step {step:6}   loss {value:.3e}", flush=True)
        if step >= steps or not math.isfinite(value) or time.monotonic() > deadline:
            break
    if best is not None and (judge is None or not judge(net) < least):
        _assign(net, best)


def _first_order(net, objective, optimizer):
    """Any optimizer of torch's."""

    def closure():
        optimizer.zero_grad()
        value = objective(net)
        value.backward(inputs=list(net.parameters()))
        return value.detach()

    while True:
        weights = _weights(net)
        yield float(optimizer.step(closure)), weights
        if torch.equal(weights, _weights(net)):
            return


def _damped(net, objective, model, rate, momentum):
    """Levenberg and Marquardt's method: (H + damping I) step = -g, with the damping relative to the largest entry of H.

    `model()` gives g, H and a function for the second-order part of g along a step (geodesic acceleration).
    """
    damping, last = 1e-3, 0.0
    while True:
        weights = _weights(net)
        yield objective(net).item(), weights
        value = objective(net).item()  # again, since the caller may have changed the points
        gradient, matrix, bend = model()
        unit = matrix.abs().max() * torch.eye(len(matrix))
        while True:
            factor, failed = torch.linalg.cholesky_ex(matrix + damping * unit)
            if not failed:
                step = -torch.cholesky_solve(gradient[:, None], factor)[:, 0]
                turn = -torch.cholesky_solve(bend(weights, step)[:, None], factor)[:, 0]
                step = step + turn / 2 if turn.norm() < 0.75 * step.norm() else step
                step = rate * step + momentum * last
                _assign(net, weights + step)
                if objective(net).item() < value:
                    break
            damping, last = 4 * damping, 0.0
            if damping > 1e8:
                return _assign(net, weights)
        damping, last = max(damping / 3, 1e-16), step


def _gauss_newton(net, terms, jacobians, rate=1.0, momentum=0.0):
    """Minimises the sum of the squares of `terms(net)`."""

    def rows():
        return torch.cat([each.detach() for each in terms(net)])

    def model():
        residual, jacobian = rows(), torch.cat(list(jacobians(net, terms)))

        def bend(weights, step):
            _assign(net, weights + step / 10)
            return 20 * (10 * (rows() - residual) - jacobian @ step) @ jacobian

        return residual @ jacobian, jacobian.T @ jacobian, bend

    return _damped(net, lambda net: rows().square().sum(), model, rate, momentum)


def _newton(net, objective, rate=1.0, momentum=0.0):
    def model():
        slopes = torch.autograd.grad(objective(net), list(net.parameters()), create_graph=True, materialize_grads=True)
        gradient = torch.cat([each.flatten() for each in slopes])
        (hessian,) = _by_rows(net, lambda net: [gradient])
        return gradient.detach(), hessian, lambda weights, step: 0 * step

    return _damped(net, objective, model, rate, momentum)


def _by_rows(net, terms):
    """Each term's Jacobian, by a backward pass for each row."""
    for rows in terms(net):
        weights = list(net.parameters())
        slopes = (torch.autograd.grad(row, weights, retain_graph=True, materialize_grads=True) for row in rows)
        yield torch.stack([torch.cat([each.flatten() for each in row]) for row in slopes])


def _by_points(net, terms):
    """Each term's Jacobian in one backward pass. Each point has its own copy of the weights, and serves one row."""
    copies = []

    class Copied(torch.nn.Module):
        def forward(self, points):
            own = {
                name: w.detach().expand(len(points), *w.shape).requires_grad_() for name, w in net.named_parameters()
            }
            copies.extend(own.values())
            return torch.vmap(lambda weights, point: torch.func.functional_call(net, weights, point[None])[0])(
                own, points
            )

    for rows in terms(Copied()):
        slopes, count = torch.autograd.grad(rows.sum(), copies, materialize_grads=True), len(list(net.parameters()))
        calls = [
            torch.cat([each.flatten(1) for each in slopes[at : at + count]], 1) for at in range(0, len(slopes), count)
        ]
        copies.clear()
        yield sum(call.view(len(rows), -1, call.shape[1]).sum(1) for call in calls)


def _adapting(net, at, equations, until, optimizer):
    """Every five steps, replaces a third of the inner points, most often by those with a large residual.

    From the step `until` on, many even points join them, since so few leave a bias that can shift a front.
    Losses on different points cannot be compared, so this yields no weights, and the last ones stand. The `equations`
    are the first so many terms (Wu, Zhu, Tan, Kartha and Lu, residual-based adaptive distribution, 2023).
    """
    count = len(at["inside"][1])
    pool = points(8 * count)
    for step, (value, _) in enumerate(optimizer, 1):
        yield value, None
        if step == until:
            at["inside"] = tuple(
                torch.cat(pair, -1) for pair in zip(at["inside"], points(5 * count)["inside"], strict=True)
            )
        elif step < until and step % 5 == 0:
            sizes = torch.stack([rows.detach().abs() for rows in itertools.islice(residuals(net, pool), equations)])
            chances = 0.5 + (sizes / sizes.mean(1, keepdim=True)).nan_to_num().mean(0)
            old, new = torch.randperm(count)[count // 3 :], torch.multinomial(chances, count // 3)
            pairs = zip(at["inside"], pool["inside"], strict=True)
            at["inside"] = tuple(torch.cat([kept[..., old], drawn[..., new]], -1) for kept, drawn in pairs)


def _rescale(net, inputs, optimizer):
    """Finds the size of each unknown by one step from zero, where only the output layers can move."""
    weights = _weights(net)
    for _ in range(2 if hasattr(net, "scales") else 0):
        outer = [torch.full((w.numel(),), "output" in name) for name, w in net.named_parameters()]
        _assign(net, weights.masked_fill(torch.cat(outer), 0))
        *_, (_, stepped) = itertools.islice(optimizer(), 2)
        _assign(net, stepped)
        sizes = net(inputs).detach().square().mean(0).sqrt()
        net.scales = torch.where(sizes > 0, sizes, net.scales)
    _assign(net, weights)


def _balanced(net, terms, jacobians, measured=0, pull=1.0):
    """Divides each term by the size of its Jacobian, so that units do not matter.

    The last `measured` terms are data. They share one size, and are multiplied by `pull`.
    """
    sizes = [float(each.norm()) or 1.0 for each in jacobians(net, terms)]
    sizes[len(sizes) - measured :] = [math.hypot(*sizes[len(sizes) - measured :]) / pull] * measured
    return lambda net: (rows / size for rows, size in zip(terms(net), sizes, strict=True))
