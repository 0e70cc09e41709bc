"""The error of a named network, from the equations and conditions themselves, whatever loss it was trained on.

One Gauss-Newton step in a richer space, on fresh points, gives a correction whose size is the error. Where that step
leaves much of the residual, or the equation has no strong form on this network, the tiled solver is the yardstick.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from symnn.program import Caputo, Jet, Program, Settings, Where
from symnn.runtime.evaluate import values
from symnn.runtime.named.blocks import Orders
from symnn.runtime.named.network import NamedNetwork, Site
from symnn.runtime.named.plan import Plan
from symnn.runtime.named.points import Sample, Sampler
from symnn.runtime.optimizers import Team
from symnn.runtime.result import Network, Session
from symnn.runtime.train import MOST_TILED_COORDINATES

MARGIN = 1.5
ROUND_OFF = 1e-15
POLYNOMIALS, HIGHEST_DEGREE, MONOMIALS = 350, 48, 14
MOST_COLUMNS, ROWS_PER_COLUMN = 1200, 3
MEASURING_POINTS = 4000
RIDGE = 1e-12
TRUSTED_REMAINDER = 0.1  # of the residual, after the correction
NOISE = 1e-11  # a balanced residual this small is mostly round-off, which no correction removes
LARGEST_GAIN = 1e6  # from balanced residual to error; beyond it some function all but solves the homogeneous problem
IMPOSSIBLE = ("no_solution", "not_unique", "blow_up")  # verdicts of the tiled solver on the problem itself
EXACT_DATA_WEIGHT = 1e-8  # beside the equations, which must hold exactly


@dataclass
class Estimate:
    error: float
    comparison: Network | None = None
    fault: tuple[str, str] | None = None  # a status and its message, if the problem itself is at fault
    uncertainty: dict[str, float] = field(default_factory=dict)


class Corrected:
    """A network plus a multiple of its derivative by each weight."""

    def __init__(self, network: NamedNetwork, step: Tensor) -> None:
        self.network, self.step = network, step
        self.arrays = network.arrays

    def boxes(self) -> tuple[Tensor, Tensor, int]:
        """Of another order, so that comparing integrals shows the error of the rule too."""
        lo, hi, order = self.network.boxes()
        return lo, hi, order - 1

    def jets(self, points: Tensor, wanted: Sequence[tuple[int, Orders]]) -> Tensor:
        network, size = self.network, len(self.step)

        def change(unknown: int, orders: Orders, chunk: Tensor) -> Tensor:
            site, matrix = Site(network, unknown, chunk, [orders])(network.weights), chunk.new_zeros(len(chunk), size)
            site.add_jacobian(torch.ones_like(site.values), matrix)
            return site.values[0] + matrix @ self.step

        chunks = points.split(max(64, (1 << 21) // size))
        return torch.stack([torch.cat([change(*jet, chunk) for chunk in chunks]) for jet in wanted])


class Ruler:
    """Measures relative L2 differences from one network, in the worst unknown."""

    def __init__(self, network: NamedNetwork, sample: Sample) -> None:
        self.program, self.sample = network.program, sample
        self.own = values(self.program, network, sample.points)

    def distance(self, other: Network) -> float:
        return self.relative(values(self.program, other, self.sample.points) - self.own)

    def relative(self, gaps: Tensor) -> float:
        wholes = [unknown.part_of or unknown.name for unknown in self.program.unknowns]
        same = gaps.new_tensor([[one == other for other in wholes] for one in wholes])
        shares = self.sample.weights.abs() / self.sample.weights.abs().sum()
        gap, own, other = (same @ (rows.square() @ shares) for rows in (gaps, self.own, self.own + gaps))
        # An unknown that is zero, as far as can be told, is judged beside the largest one.
        size = torch.where(torch.maximum(own, other) > 1e-24 * other.max(), other, other.max())
        return float(torch.where(gap == 0, 0.0, gap / size).sqrt().max().nan_to_num(math.inf, math.inf))


def estimate(network: NamedNetwork, session: Session | None) -> Estimate:
    """With no session it is quick: the tiled solver is not called."""
    program, random = network.program, np.random.default_rng(network.program.settings.seed + 1)
    strong = replace(program, terms=tuple(term for term in program.terms if term.kind not in ("energy", "weak")))
    tiled = len(program.coordinates) <= MOST_TILED_COORDINATES
    ruler = Ruler(network, Sampler(network).draw(Where(), MEASURING_POINTS, "sobol", random))
    if not ruler.own.isfinite().all():
        return Estimate(math.inf)
    if tiled and _is_fit(strong):
        return _pointwise(network, strong, ruler)
    found, trusted = Estimate(1.0), False
    if _is_smooth_enough(network, strong):
        found, trusted = _corrected(network, ruler, random)
    if tiled and not trusted and session:
        found = _against_tiles(strong, ruler, found, session)
    return replace(found, error=max(found.error, ROUND_OFF))


def _is_fit(program: Program) -> bool:
    probes = [probe for term in program.terms for probe in term.kernel.probes]
    alone = len(program.terms) == len(program.unknowns) == 1 and not program.unknowns[0].trial and not program.data
    return alone and probes == [Jet(0, (0,) * len(program.coordinates))]


def _pointwise(network: NamedNetwork, program: Program, ruler: Ruler) -> Estimate:
    """With no derivative in the equation, Newton's method at each point gives the error there."""
    value, (slope,) = program.terms[0].kernel.call(*ruler.sample.points.unbind(-1), ruler.own[0])
    return Estimate(max(MARGIN * ruler.relative(-(value / slope).expand_as(ruler.own)), ROUND_OFF))


def _is_smooth_enough(network: NamedNetwork, program: Program) -> bool:
    kinked = any(kind in ("relu", "hat") for kind, _ in network.design)
    second_order = any(max(unknown.orders, default=0) > 1 for unknown in program.unknowns)
    return not (kinked and second_order) and all(term.kind != "flux" for term in program.terms)


def _enriched(network: NamedNetwork) -> NamedNetwork:
    """The same function, with polynomials of zero weight added."""
    dim = max(1, *(len(unknown.axes) for unknown in network.program.unknowns))
    below = max(2, *(n for n in range(1, HIGHEST_DEGREE) if math.comb(n - 1 + dim, dim) <= POLYNOMIALS))
    # Only a sum of powers keeps its fractional derivatives in closed form.
    fractional = any(isinstance(probe, Caputo) for term in network.program.terms for probe in term.kernel.probes)
    powers = fractional and all(kind == "muntz" for kind, _ in network.design)
    richer = network.redesigned((*network.design, ("muntz", (MONOMIALS,)) if powers else ("legendre", (below,))))
    for part in richer.parts:
        richer.weights[part.inner] = torch.arange(part.block.inner, device=richer.centre.device)
    for unknown in range(len(network.scales)):
        for old, new in zip(network.parts_of(unknown), richer.parts_of(unknown), strict=False):
            richer.weights[new.outer], richer.weights[new.inner] = (
                network.weights[old.outer],
                network.weights[old.inner],
            )
    return richer


def _corrected(network: NamedNetwork, ruler: Ruler, random: np.random.Generator) -> tuple[Estimate, bool]:
    richer = _enriched(network)
    program, weights = richer.program, richer.weights.data
    width = richer.size if richer.size <= 8 * MOST_COLUMNS else richer.outer
    spare = min(width - richer.outer, max(0, MOST_COLUMNS - richer.outer))
    columns = [*range(richer.outer), *(richer.outer + np.sort(random.choice(width - richer.outer, spare, False)))]
    plan = Plan(richer, Settings(), "equation", Team())
    plan.balance(richer, weights)
    plan.data_weight = EXACT_DATA_WEIGHT
    count = max(1000, ROWS_PER_COLUMN * len(columns) // len(program.unknowns))
    batch = plan.draw(count, "gauss" if len(richer.centre) < 3 else "sobol", random)
    residual, matrix = plan.loss(richer, batch).squares(weights, width)
    matrix = matrix[:, columns]
    if not (residual.isfinite().all() and matrix.isfinite().all()):
        return Estimate(math.inf), False

    # A second right-hand side of noise finds how much the problem can amplify a residual.
    lengths = _lengths(richer, matrix, columns)
    noise = residual.new_tensor(random.normal(size=len(residual) + len(columns)))
    targets = torch.stack([torch.cat([-residual, 0 * lengths]), noise], 1)
    stacked = torch.cat([torch.cat([matrix, torch.diag(RIDGE * lengths)]), targets], 1)
    triangle, size = torch.linalg.qr(stacked, mode="r")[1], len(columns)
    solved = torch.linalg.solve_triangular(triangle[:size, :size], triangle[:size, size:], upper=True)
    steps = weights.new_zeros(2, width)
    steps[:, columns] = solved.T

    measured = sum(len(column.values) for column in program.data)
    equations = slice(0, len(residual) - measured)
    removed, before = matrix @ solved, residual[equations].norm()
    after = (residual + removed[:, 0])[equations].norm()
    corrected = Corrected(richer, steps[0])
    # The part of the residual that the correction leaves is taken to do as much harm as the part that it removes.
    found = Estimate(
        MARGIN * ruler.distance(corrected) * max(1.0, float(before / removed[equations, 0].norm())), corrected
    )
    if after > TRUSTED_REMAINDER * before and before > NOISE and len(richer.centre) <= MOST_TILED_COORDINATES:
        found.error = max(found.error, min(1.0, float(after)))
    if measured:
        found.uncertainty = _standard_errors(richer, triangle[:size, :size], residual[equations.stop :])
        return found, True
    gain = ruler.distance(Corrected(richer, steps[1] * (1e-12 / removed[:, 1].norm()))) / 1e-12
    if gain > LARGEST_GAIN:
        advice = "the conditions do not seem to fix the solution: add one, such as a value at a point"
        return Estimate(max(found.error, 1.0), corrected, ("not_unique", advice)), False
    return found, bool(after <= TRUSTED_REMAINDER * before or before <= NOISE) and found.error < 0.1


def _lengths(network: NamedNetwork, matrix: Tensor, columns: list[int]) -> Tensor:
    """Of each column, but not far below the longest of the same unknown: one that short is mostly round-off."""
    owners = matrix.new_zeros(network.size, dtype=torch.long)
    for part in network.parts:
        owners[part.outer] = owners[part.inner] = part.unknown
    lengths, owners = matrix.norm(dim=0), owners[columns]
    longest = torch.zeros_like(network.scales).scatter_reduce(0, owners, lengths, "amax")[owners]
    return torch.where(longest > 0, torch.maximum(lengths, 1e-6 * longest), 1.0)


def _standard_errors(network: NamedNetwork, triangle: Tensor, misfits: Tensor) -> dict[str, float]:
    """Of the unknown numbers, from the scatter of the data about the fit."""
    program = network.program
    numbers = {unknown.name: index for index, unknown in enumerate(program.unknowns) if not unknown.axes}
    scatter = misfits.norm() / math.sqrt(max(1, len(misfits) - len(numbers)))
    found = {}
    for name, index in numbers.items():
        unit = torch.zeros_like(triangle[:, :1])
        unit[network.parts_of(index)[0].outer] = network.scales[index]
        found[name] = float(scatter * torch.linalg.solve_triangular(triangle.T, unit, upper=False).norm())
    return found


def _against_tiles(program: Program, ruler: Ruler, rough: Estimate, session: Session) -> Estimate:
    from symnn.runtime import tiles

    tolerance = min(max(rough.error / 30, 1e-9), 1e-4)
    for _ in range(3):
        allowed = Session(min(30.0, max(5.0, session.seconds - session.elapsed())), session.device)
        settings = Settings(tolerance=tolerance, boundary=program.settings.boundary, seconds=allowed.seconds)
        result = tiles.train(replace(program, settings=settings), allowed)
        # Where a nonlinear solve finds no solution, another start might.
        proven = result.status != "no_solution" or all(term.kernel.linear for term in program.terms)
        if result.status in IMPOSSIBLE and proven and rough.error > 0.1:
            return replace(rough, fault=(result.status, result.message))
        if not result.networks or not math.isfinite(result.error_estimate):
            return rough
        gap = ruler.distance(result.networks[0])
        if result.status != "converged" or result.error_estimate <= gap or tolerance <= 1e-12:
            break
        tolerance = max(result.error_estimate / 300, 1e-12)
    if rough.fault and result.status != "converged":
        return rough
    return Estimate(MARGIN * gap + result.error_estimate, result.networks[0])
