"""Functions that torch lacks in full precision. Those in use are copied into `model.py`; this is never imported."""

import math

import torch

Values = torch.Tensor | float


def _real(value: Values | tuple[float, ...], like: torch.Tensor) -> torch.Tensor:
    return torch.as_tensor(value, dtype=torch.float64, device=like.device)


def _where(test: torch.Tensor, then: Values, otherwise: Values) -> torch.Tensor:
    return torch.where(test, _real(then, test), _real(otherwise, test))


def _side(question: tuple, *coordinates: Values) -> torch.Tensor:
    """Only symnn's CAD kernel can tell which points such a shape holds."""
    from symnn.runtime.fitted.memberships import side

    return side(*question, *coordinates)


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


def _multilinear(table: tuple, orders: tuple[int, ...], *places: Values) -> torch.Tensor:
    """The same on a grid, with an order for each argument: a weighted sum over the corners of each point's cell."""
    like = [place for place in places if torch.is_tensor(place)][0]
    corners = [(torch.tensor(0, device=like.device), _real(1, like))]
    for line, order, place in zip(table, orders, places, strict=False):
        knots, x = _real(line, like), _real(place, like)
        piece = torch.bucketize(x.contiguous(), knots[1:-1], right=True)
        share = (1 if order else x - knots[piece]) / knots.diff()[piece]
        ends = (piece, 1 - order - share), (piece + 1, share)
        corners = [(index * len(line) + end, weight * part) for index, weight in corners for end, part in ends]
    values = table[-1].to(like.device)
    return torch.stack([torch.take(values, index) * weight for index, weight in corners]).sum(0)


def _besselj(order: float, x: torch.Tensor) -> torch.Tensor:
    """By its power series near zero, and from `_hankel` beyond."""
    if order < 0 and order % 1 == 0:
        return (1 - 2 * (order % 2)) * _besselj(-order, x)
    size, sign = x.reshape(-1), _real(1, x)
    if order % 1 == 0:
        size, sign = _where(size < 0, -size, size), _where(x < 0, 1 - 2 * (order % 2), 1)
    reach = 2 * math.sqrt(abs(order) + 1) + 1
    half = size.clamp(max=reach) / 2
    square, value = half**2, torch.ones_like(half)
    for k in range(20 + max(0, int(-2 * order)), 0, -1):
        value = 1 - value * square / (k * (k + order))
    value, far = value * half**order / math.gamma(order + 1), size > max(reach, order)
    value = value.masked_scatter(far, _hankel(order, size[far], 0.1).real)
    if order > reach:  # below x = order, J is lost beside Y: a continued fraction and the Wronskian give it
        rising = (size > reach) & ~far
        low, ratio = size[rising], _real(0, x)
        for k in range(60, 0, -1):
            ratio = 1 / (2 * (order + k) / low - ratio)
        cross = ratio * _hankel(order, low, 0.1).imag - _hankel(order + 1, low, 0.1).imag
        value = value.masked_scatter(rising, 2 / (math.pi * low * cross))
    return sign * value.reshape(x.shape)


def _bessely(order: float, x: torch.Tensor) -> torch.Tensor:
    value, far = torch.zeros_like(x), x > 1
    return value.masked_scatter(far, _hankel(order, x[far], 0.1).imag).masked_scatter(
        ~far, _hankel(order, x[~far], 0.02).imag
    )


def _hankel(order: float, x: torch.Tensor, step: float) -> torch.Tensor:
    """J + iY: Hankel's integral at the lowest orders, by a double exponential rule, then the recurrence."""
    if order < 0:
        return complex(math.cos(math.pi * order), math.sin(math.pi * -order)) * _hankel(-order, x, step)
    t = torch.arange(-4.4, 3.9, step, dtype=torch.float64, device=x.device)
    u = torch.exp(t - torch.exp(-t))
    weights, slope = step * (1 + torch.exp(-t)) * torch.exp(-u), u / (2 * x[..., None])
    length, angle = torch.log1p(slope**2) / 2, torch.atan(slope)
    values = []
    for nu in (order % 1, order % 1 + 1)[: 1 + (order >= 1)]:
        sizes, angles = weights * u ** (nu + 0.5) * torch.exp((nu - 0.5) * length), (nu - 0.5) * angle
        integral = torch.complex((sizes * torch.cos(angles)).sum(-1), (sizes * torch.sin(angles)).sum(-1))
        phase = torch.exp(1j * x) * complex(math.cos((nu + 0.5) * math.pi / 2), -math.sin((nu + 0.5) * math.pi / 2))
        values.append(torch.sqrt(2 / (math.pi * x)) * phase * integral / math.gamma(nu + 0.5))
    for k in range(1, int(order)):
        values.append(2 * (order % 1 + k) / x * values[-1] - values[-2])
    return values[-1]
