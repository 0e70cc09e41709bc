"""Functions that torch lacks in full precision. Those in use are copied into `model.py`; this is never imported."""

import math

import torch

Values = torch.Tensor | float


def _real(value: Values, like: torch.Tensor) -> torch.Tensor:
    return torch.as_tensor(value, dtype=torch.float64, device=like.device)


def _where(test: torch.Tensor, then: Values, otherwise: Values) -> torch.Tensor:
    return torch.where(test, _real(then, test), _real(otherwise, test))


def _sech(x: torch.Tensor) -> torch.Tensor:
    return 1 / torch.cosh(x.clamp(-700, 700))


def _gamma(x: torch.Tensor) -> torch.Tensor:
    return _where((x < 0) & (torch.floor(x) % 2 == 1), -1, 1) * torch.exp(torch.lgamma(x))


def _interpolate(table: tuple[tuple[float, ...], ...], order: int, x: torch.Tensor) -> torch.Tensor:
    """The value (order 0) or slope (order 1) of a piecewise linear function, whose end pieces go on."""
    knots, values = torch.tensor(table, dtype=torch.float64, device=x.device)
    piece = torch.bucketize(x.contiguous(), knots[1:-1], right=True)
    slope = (values.diff() / knots.diff())[piece]
    return slope if order else values[piece] + slope * (x - knots[piece])


def _besselj(order: float, x: torch.Tensor) -> torch.Tensor:
    if order < 0 and order % 1 == 0:
        return (-1) ** order * _besselj(-order, x)
    if order % 1 == 0:
        size, sign = _where(x < 0, -x, x), _where(x < 0, (-1) ** order, 1)
    else:
        size, sign = x, _real(1, x)
    # The power series keeps its relative precision near zero, where the integral has only an absolute one.
    reach = 2 * math.sqrt(abs(order) + 1) + 1
    near = size.clamp(max=reach)
    series = torch.ones_like(near)
    for k in range(30, 0, -1):
        series = 1 - series * near**2 / (4 * k * (k + order))
    series = series * (near / 2) ** order / math.gamma(order + 1)
    return sign * _where(size <= reach, series, _hankel(order, size.clamp(min=reach)).real)


def _bessely(order: float, x: torch.Tensor) -> torch.Tensor:
    return _hankel(order, x).imag


def _hankel(order: float, x: torch.Tensor) -> torch.Tensor:
    """J + iY: Hankel's integral at the two lowest orders, by the trapezoidal rule in log(u), then recurrence."""
    if order < 0:
        return complex(math.cos(math.pi * order), math.sin(math.pi * -order)) * _hankel(-order, x)
    t = torch.arange(-5.0, 4.4, 0.05, dtype=torch.float64, device=x.device)
    u = torch.exp(t - torch.exp(-t))
    weights = 0.05 * (1 + torch.exp(-t)) * torch.exp(-u)
    pair = []
    for nu in (order % 1, order % 1 + 1):
        integral = (weights * u ** (nu + 0.5) * (1 + 0.5j * u / x[..., None]) ** (nu - 0.5)).sum(-1)
        phase = torch.exp(1j * x) * complex(math.cos((nu + 0.5) * math.pi / 2), -math.sin((nu + 0.5) * math.pi / 2))
        pair.append(torch.sqrt(2 / (math.pi * x)) * phase * integral / math.gamma(nu + 0.5))
    for step in range(int(order)):
        pair = [pair[1], 2 * (order % 1 + 1 + step) / x * pair[1] - pair[0]]
    return pair[0]
