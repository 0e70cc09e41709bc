"""Solves many members of a family of ODEs together, and keeps only those that it can vouch for.

As in the default solver, each member is solved twice, and the gap gives its estimate. What both solves could miss is
checked apart: a mode that the tiles cannot hold, by the response to a generic disturbance; a narrow feature, by
enclosures; and a root that diffusion would leave, by the sign of that response.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from symnn import limits
from symnn.program import Jet, Program, Where
from symnn.runtime.enclosures import Boxes, Search, on_network, resolving_boxes
from symnn.runtime.families.collocation import TINY, Collocation, Fit
from symnn.runtime.families.members import inputs, member
from symnn.runtime.families.stack import Stack, StackNetwork
from symnn.runtime.hp.adapt.estimate import SAFETY
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.mesh import Mesh
from symnn.runtime.points import Extent
from symnn.runtime.quadrature import Array, Domain
from symnn.runtime.reading.estimates import EPSILON

MEMBERS_AT_ONCE = 1024  # beyond which the cost of a member no longer falls
COUNTS = (12, 17, 24, 33, 44, 56)  # Gauss points on a tile, from one solve of a boundary value problem to the next
MOST_COLUMNS = 256  # beyond which the default solver's sparse factor is quicker
SPARE = 1e-3  # of the tolerance: what is aimed for, since derivatives in reports lose digits
NOISE = 1e-14  # of a solution, which no estimate goes below
AGREEMENT = 0.1  # between two responses; at a resonance, or with a mode unresolved, they have nothing in common
TAIL_SHARE = 0.1  # of the tolerance, for the last terms of the rougher series on a slab, whose error is far less
MODE_TAIL = 1e-3  # of a disturbance's series on a slab, for it to grow or fade at its true rate
SHORTEST = 1 / 500  # of the range: a member that needs shorter slabs is stiff, or near its end
MOST_TILES = 64  # laid down for narrow data


def can_batch(program: Program) -> bool:
    """Whether the members are plain ODEs, with one condition at points for each order."""
    first, orders = program.coordinates[0], [each.orders[0] for each in program.unknowns]
    plain = Program(program.coordinates, program.unknowns, program.terms, program.settings, reports=program.reports)
    if program.settings.family != "members" or inputs(program) > 1 or first.periodic or program != plain:
        return False
    kinds = [term.kind for term in program.terms]
    if (
        sorted(kinds) != ["condition"] * sum(orders) + ["equation"] * len(orders)
        or not 0 < min(orders) <= max(orders) < 9
    ):
        return False
    for term in program.terms:
        if term.where != Where(term.where.fixed) or term.balance:
            return False
        for probe in term.kernel.probes:
            if not isinstance(probe, Jet) or probe.orders[0] > orders[probe.unknown]:
                return False
            if bool(probe.at or term.where.fixed) != (term.kind == "condition"):
                return False
    return not any(each.followed or (each.guess and each.guess.probes) for each in program.unknowns)


@dataclass
class _Pair:
    """Two solutions as series, members by tiles by unknowns by terms."""

    rows: Tensor
    edges: Array
    rich: Tensor
    rough: Tensor
    floor: Tensor | float = 0.0  # of the estimates


@torch.no_grad()
def solve_batch(extent: Extent, values: Tensor, tolerance: float) -> list[Stack]:
    """`values` has a row for each member, and no row twice."""
    program, stacks = extent.program, []
    order = values[:, 0].argsort()  # neighbours need much the same tiles
    for rows in order.tensor_split(math.ceil(len(values) / MEMBERS_AT_ONCE)):
        edges = _first_edges(program, values[rows].cpu().numpy())
        solve = _march if _starts_at_once(program) else _solve_whole
        for pair in solve(program, values, rows, edges, tolerance):
            stack = _stacked(program, values, pair)
            stack = stack.take(stack.estimates <= tolerance)
            if len(stack.rows) and len((stack := stack.take(~_misses_features(extent, stack))).rows):
                stacks.append(stack)
    return stacks


def _starts_at_once(program: Program) -> bool:
    """Whether the conditions give the state at the start."""
    jets = [(term, probe) for term in program.terms if term.kind == "condition" for probe in term.kernel.probes]
    return all(
        isinstance(jet, Jet)
        and dict((*term.where.fixed, *jet.at))[0] == program.coordinates[0].lo
        and jet.orders[0] < program.unknowns[jet.unknown].orders[0]
        for term, jet in jets
    )


def _boxes(edges: Array, values: Array) -> tuple[Array, Array]:
    """Every tile of every member."""
    given = values.repeat(len(edges) - 1, 0)
    lo, hi = (np.column_stack([np.tile(end, len(values)), given]) for end in (edges[:-1], edges[1:]))
    return lo, hi


def _first_edges(program: Program, values: Array) -> Array:
    line = program.coordinates[0]
    edges = found = np.unique([line.lo, *line.breaks, line.hi])
    for term in program.terms:
        if term.kind == "equation":
            found = np.union1d(found, resolving_boxes(term.kernel, *_boxes(edges, values))[0][:, 0])
    return found if len(found) <= MOST_TILES else edges


def _misses_features(extent: Extent, stack: Stack) -> Tensor:
    """Whether a tile holds something narrow, or any switch, across which two solves can agree by chance."""
    program, mesh = extent.program, stack.space.mesh
    boxes = _boxes(np.append(mesh.lo, mesh.hi[-1]), stack.values.cpu().numpy())
    enclose = on_network(program, StackNetwork(extent, stack, stack.weights))
    missed = torch.zeros_like(stack.rows, dtype=torch.bool)
    for term in program.terms:
        if term.kind == "equation" and term.kernel.bounds:
            missed[
                Boxes.joined(Search(term.kernel.bounds, enclose, locate=True).features(*boxes)).owner // len(mesh)
            ] = True
    return missed


def _stacked(program: Program, values: Tensor, pair: _Pair) -> Stack:
    domain = Domain(member(program, values[0].tolist()))
    mesh = Mesh(domain, pair.edges[:-1, None], pair.edges[1:, None])
    space, rough = FunctionSpace(mesh, pair.rich.shape[-1] - 1, values.device), _padded(pair.rough, pair.rich)
    estimates = (SAFETY * _gap(pair.edges, pair.rich, rough)).clamp(min=pair.floor).clamp(min=NOISE)
    return Stack(space, pair.rows, values[pair.rows], pair.rich.flatten(2), rough.flatten(2), estimates)


def _padded(series: Tensor, like: Tensor) -> Tensor:
    return torch.nn.functional.pad(series, (0, like.shape[-1] - series.shape[-1]))


def _gap(edges: Array, rich: Tensor, rough: Tensor) -> Tensor:
    """The relative L2 distance, of each member's worst unknown."""
    unit = rich.abs().amax((1, 3), keepdim=True).clamp(min=TINY)  # or squares could overflow
    shares = rich.new_tensor(np.diff(edges))[:, None, None]
    gaps, sizes = (((each / unit).square() * shares).sum((1, 3)) for each in (rich - _padded(rough, rich), rich))
    return (gaps / sizes.clamp(min=TINY)).sqrt().amax(1)


def _start(system: Collocation) -> Tensor:
    """As the default solver starts: the `guess`, or else the flattest function that meets the linear conditions."""
    weights = system.values.new_zeros(len(system.values), system.width)
    if linear := [rows for rows in system.conditions if rows.kernel.linear]:
        residuals, jacobian, scales = system.linearised(linear, weights, torch.ones_like(system.sizes(weights)))
        inverse = torch.linalg.pinv(jacobian[..., system.first].nan_to_num(0, 0, 0))
        weights[:, system.first] = -(inverse @ (residuals / scales)[..., None])[..., 0]
    for unknown, own, columns in zip(system.program.unknowns, system.layouts, system.columns, strict=True):
        if unknown.guess:
            places = np.concatenate([own.points, own.edges, (own.points[1:] + own.points[:-1]) / 2])
            given = weights.new_tensor(system.start + system.length * places)
            guess = unknown.guess.call(given, *system.values.T[..., None])[0] + 0 * given
            weights[:, columns] = guess @ weights.new_tensor(np.linalg.pinv(own.at(0, places), 1e-10)).T
    return weights


def _solve_whole(program: Program, values: Tensor, rows: Tensor, edges: Array, tolerance: float) -> Iterator[_Pair]:
    """Raises the degree until each member's gap is small. Those that are left go on with four times the tiles."""
    start, length = edges[0], edges[-1] - edges[0]
    blur = max(NOISE / 10, 16 * EPSILON * abs(edges).max() / length)  # far from zero, places have fewer digits
    for tiles in (edges, np.unique([np.linspace(*ends, 5) for ends in pairwise(edges)])):
        before = None
        near, failures = torch.zeros_like(rows, dtype=torch.bool), torch.zeros_like(rows)
        for count in COUNTS:
            if not len(rows) or count * (len(tiles) - 1) * len(program.unknowns) > MOST_COLUMNS:
                break
            limits.check()
            system = Collocation(program, values[rows], start, length, (tiles - start) / length, count)
            weights = _start(system) if before is None or not before[2].all() else None
            if before is not None:
                taken = system.taken(*before[:2])
                weights = taken if weights is None else torch.where(before[2][:, None], taken, weights)
            assert weights is not None
            fit = system.fit(weights)
            response, amplified, stable = _disturbed(system, fit)
            series, done = system.series(fit.weights), torch.zeros_like(near)
            if before is not None:
                gap = SAFETY * _gap(tiles, series, before[3])
                sound = fit.settled & before[2] & (_gap(tiles, response, before[4]) < AGREEMENT)
                done = sound & (gap <= torch.where(near, tolerance, max(SPARE * tolerance, NOISE)))
                near = sound & (gap <= tolerance)
                if (good := done & stable).any():
                    yield _Pair(rows[good], tiles, series[good], before[3][good], blur * amplified[good])
            failures += ~fit.settled
            left = ~done & (failures < 2)  # the first may be for want of points
            rows, near, failures = rows[left], near[left], failures[left]
            before = system, fit.weights[left], fit.settled[left], series[left], response[left]


def _disturbed(system: Collocation, fit: Fit) -> tuple[Tensor, Tensor, Tensor]:
    """The response to a source of one sign, how much round-off grows, and whether the root is the one meant.

    That is in doubt where it heats itself and the source cools some place, as in `hp.drivers.stability`.
    """
    places, sources = fit.weights.new_tensor(system.layouts[0].points), []
    heats, diffuses = torch.zeros_like(fit.settled), not any(each.guess for each in system.program.unknowns)
    for rows in system.equations:
        slopes = {jet[:2]: slope for jet, slope in zip(rows.jets, system.call(rows, fit.weights)[1], strict=True)}
        unknown, order = max(slopes, key=lambda jet: jet[1])
        sign, diffuses = -slopes[unknown, order].sign(), diffuses and order == 2
        if not rows.kernel.linear and (unknown, 0) in slopes:
            heats |= (sign * slopes[unknown, 0] < 0).any(1)
        sources.append(sign * (1 + places + places**2) / 3)  # which no mode is orthogonal to by symmetry
    heats |= any(not rows.kernel.linear for rows in system.conditions)
    source = torch.cat(sources, 1)
    response = fit.response(torch.nn.functional.pad(source, (0, system.width - source.shape[1])))
    sizes = system.sizes(fit.weights)
    # The weights are derivatives, whose round-off may be far above that of the solution.
    spoilt = sizes / system.series(fit.weights).abs().amax((1, 3)).clamp(min=TINY)
    amplified = (system.sizes(response) / torch.where(sizes > 0, sizes, 1.0) + spoilt).amax(1)
    pairs = zip(system.layouts, system.columns, strict=True)
    rises = torch.stack([response[:, columns] @ response.new_tensor(own.inside[0]).T for own, columns in pairs])
    cools = (rises.amin(2) < -SPARE * rises.abs().amax(2)).any(0)
    return system.series(response), amplified, ~(heats & cools & diffuses)


def _march(program: Program, values: Tensor, rows: Tensor, edges: Array, tolerance: float) -> Iterator[_Pair]:
    """Two marches over the same slabs, whose length the worst member sets. Round-off is added to the rougher one."""
    aim, count = max(TAIL_SHARE * tolerance, NOISE), round(6 - math.log10(tolerance))
    span, ends, kept = edges[-1] - edges[0], [edges[0]], list[list[Tensor]]()
    length, random = span / 4, torch.Generator().manual_seed(0)
    states: list[Tensor] = []  # of each march: every derivative of every unknown at the end
    peaks = values.new_zeros(len(rows), len(program.unknowns))
    while ends[-1] < edges[-1] and len(rows):
        limits.check()
        goal = edges[np.searchsorted(edges, ends[-1], "right")]
        pieces = math.ceil((goal - ends[-1]) / length)
        end = goal if pieces == 1 else ends[-1] + (goal - ends[-1]) / pieces
        rough, rich = (
            Collocation(program, values[rows], ends[-1], end - ends[-1], (0, 1), n) for n in (count, count + 4)
        )
        least = NOISE / 10 / aim * peaks  # below which an unknown may be the round-off of its own past
        weights = _continued(rough, states[0]) if states else _start(rough)
        fit = rough.fit(weights, least)
        kick = torch.zeros_like(weights)
        kick[:, -len(rough.first) :] = 1 + torch.rand(len(rough.first), generator=random).to(kick)
        series, response = rough.series(fit.weights), rough.series(fit.response(kick))
        sizes = series.abs().amax((1, 3))
        excess = torch.maximum(_tail(series, least) / aim, _tail(response, 0.0) / MODE_TAIL)
        excess = torch.where(fit.settled & _is_explicit(rough, fit), excess, torch.inf).nan_to_num(torch.inf, torch.inf)
        if (excess > 1).any() and rough.length > SHORTEST * span:
            length = rough.length * max(0.9 * float(excess.max()) ** (-1 / count), 0.3)
            continue
        weights = rich.taken(rough, fit.weights)
        if states:
            _continued(rich, states[1])
        second = rich.fit(weights, least)
        good = (excess <= 1) & second.settled
        states = [_blurred(rough, fit.weights, random)[good], _at_end(rich, second.weights)[good]]
        kept = [[each[good] for each in slab] for slab in kept] if not good.all() else kept
        kept.append([rich.series(second.weights)[good], series[good]])
        rows, peaks, ends = rows[good], peaks.maximum(sizes)[good], [*ends, end]
        worst = float(excess[good].max()) if len(rows) else 1.0
        length = max(rough.length * min(0.9 * max(worst, TINY) ** (-1 / count), 2), SHORTEST * span / 2)
    if len(rows):
        yield _Pair(rows, np.array(ends), *(torch.cat(column, 1) for column in zip(*kept, strict=True)))


def _tail(series: Tensor, least: Tensor | float) -> Tensor:
    sizes = series.abs().amax((1, 3)).clamp(min=least).clamp(min=TINY)
    return (series[..., -3:].abs().amax((1, 3)) / sizes).amax(1)


def _is_explicit(system: Collocation, fit: Fit) -> Tensor:
    """Whether the equations are linear in their highest derivatives, and so leave no choice of root."""
    same = torch.ones_like(fit.settled)
    if system.state is None:
        moved = 2 * fit.weights + 1
        for rows in (each for each in system.equations if not each.kernel.linear):
            top = [order == system.layouts[unknown].order for unknown, order, _ in rows.jets]
            still = [
                (u, k, matrix * (1 if not high else 2)) for (u, k, matrix), high in zip(rows.jets, top, strict=True)
            ]
            slopes = system.call(rows, moved)[1], system.call(replace(rows, jets=still), moved)[1]
            for high, first, second in zip(top, *slopes, strict=True):
                same &= ((first == second) | first.isnan()).all(1) | (not high)
        same &= all(rows.kernel.linear for rows in system.conditions)
    return same


def _at_end(system: Collocation, weights: Tensor) -> Tensor:
    pairs = zip(system.layouts, system.columns, strict=True)
    scaled = [(own.last / system.length ** np.arange(own.order + 1)[:, None], columns) for own, columns in pairs]
    return torch.cat([weights[:, columns] @ weights.new_tensor(matrix).T for matrix, columns in scaled], 1)


def _blurred(system: Collocation, weights: Tensor, random: torch.Generator) -> Tensor:
    """The end of a slab with the round-off that both marches may share: of the weights, and of the coordinate."""
    blur = NOISE + 8 * EPSILON * max(abs(system.start), abs(system.start + system.length)) / system.length
    scales = [system.length ** -np.arange(own.order + 1.0) for own in system.layouts]
    noise = torch.cat(
        [size[:, None] * weights.new_tensor(s) for size, s in zip(system.sizes(weights).T, scales, strict=True)], 1
    )
    return _at_end(system, weights) + blur * noise * torch.randn(noise.shape[1], generator=random).sign().to(noise)


def _continued(system: Collocation, ends: Tensor) -> Tensor:
    """Gives a slab its state. Returns the Taylor polynomial from the last slab's end, to start from."""
    parts = []
    for own, known in zip(system.layouts, ends.split([own.order + 1 for own in system.layouts], 1), strict=True):
        scaled = known * known.new_tensor(system.length ** np.arange(own.order + 1))
        parts += [scaled[:, :-1], scaled[:, -1:].expand(-1, len(own.points))]
    weights = torch.cat(parts, 1)
    system.state = weights[:, system.first]
    return weights
