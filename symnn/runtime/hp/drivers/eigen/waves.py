"""The local wavenumbers that the coefficients imply, and tiles that hold them: an unresolved mode leaves no trace.

Frozen at a point, the equations C4 u'''' + C2 u'' + C0 u = 0 have waves exp(ikx) where det(C4 k^4 - C2 k^2 + C0) = 0.
A wall with dn(u) = s u, s > 0, binds a mode that decays like exp(-s x). Below an eigenvalue there are about as many
others as the volume of phase space holds, N = integral of V_d k^d/(2 pi)^d, with V_d the volume of the unit ball.
See Weyl, Math. Ann. 71 (1912), 441-479.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from symnn.program import Jet
from symnn.runtime.hp.adapt.initial_mesh import DEGREES_PER_RADIAN
from symnn.runtime.hp.assembly.coupling_rows import CouplingRows
from symnn.runtime.hp.assembly.local_rows import LocalRows
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.space.mesh import Mesh, halve
from symnn.runtime.quadrature import Array

E_FOLDS = 8  # after which a tail, or its Legendre series, no longer moves an eigenvalue past another
SMALLEST = 2.0**-30  # of the domain: a potential like 1/x^2 looks the same on every scale
REACH, BISECTIONS = 45.0, 36  # eigenvalues are sought up to sinh(REACH) units, to nine digits


@dataclass
class _Patch:
    """The equations' coefficients at a set of points, for the eigenvalue 0 and their change for each unit of it."""

    cells: Array
    points: Array  # on the reference box
    clearances: Array  # from the domain's box, along each axis
    volumes: Array
    ratios: Array  # the two, by axis, order, cell, point, equation and unknown


class Waves:
    """`hold` sets the eigenvalue that the system's rows read."""

    def __init__(self, system: System, hold: Callable[[float], None], unit: float) -> None:
        self.space, self.unit, self.hold = system.space, unit, hold
        self.fields = [index for index, unknown in enumerate(self.space.program.unknowns) if unknown.axes]
        local = [(term, rows) for term, rows in system.parts if term and isinstance(rows, LocalRows)]
        self.walls = [rows for term, rows in local if term.kind == "condition"]
        self.ties = [
            term for term, rows in system.parts if term and term.kind == "condition" and isinstance(rows, CouplingRows)
        ]
        sets: dict[int, list[LocalRows]] = {}
        for term, rows in local:
            if term.kind == "equation":
                sets.setdefault(id(rows.quadrature), []).append(rows)
        patches = [self._patch(equations) for equations in sets.values()]
        self.patches = [patch for patch in patches if patch] if all(patches) else []

    def _slopes(self, rows: LocalRows, value: float) -> Array:
        self.hold(value)
        return rows.evaluate(self.space.zeros()).slopes.cpu().numpy()

    def _patch(self, equations: list[LocalRows]) -> _Patch | None:
        """None unless the equations can be solved for a derivative of order 2 or 4 of every field, along each axis."""
        space, size, first = self.space, len(self.fields), equations[0]
        if len(equations) != size or space.order not in (2, 4):
            return None
        table = np.zeros((2, space.dim, space.order + 1, *first.roots.shape, size, size))
        for row, rows in enumerate(equations):
            plain = self._slopes(rows, 0.0)
            both = np.stack([plain, self._slopes(rows, self.unit) - plain])
            for index, jet in enumerate(rows.jets):
                for axis, order in enumerate(jet.orders):
                    if order == sum(jet.orders) and jet.unknown in self.fields:
                        table[:, axis, order, ..., row, self.fields.index(jet.unknown)] = both[:, :, index]
        top = table[:1, :, -1:]
        if table[1, :, -1].any() or not np.isfinite(table).all() or not np.linalg.slogdet(top)[0].all():
            return None
        cells, shares = first.cells.cpu().numpy(), first.roots.square().cpu().numpy()
        half = space.mesh.half[cells, None]
        places = first.quadrature.place.points.cpu().numpy()
        clearances = np.minimum(places - space.domain.lo, space.domain.hi - places)
        points = (places - space.mesh.cells.lo[cells, None]) / half - 1
        volumes = shares * (2 * half).prod(2) * space.mesh.cells.fill[cells, None]
        return _Patch(
            cells,
            points,
            clearances,
            volumes,
            table[:, :, :-1] / top if size == 1 else np.linalg.inv(top) @ table[:, :, :-1],
        )

    def _squares(self, patch: _Patch, value: float) -> Array:
        """Each branch's k^2, by axis, cell, point and branch. It is negative where waves decay."""
        ratios, size = patch.ratios[0] + value / self.unit * patch.ratios[1], len(self.fields)
        if self.space.order == 4:
            one = np.broadcast_to(np.eye(size), ratios[:, 0].shape)
            return _real_eigenvalues(np.block([[ratios[:, 2], -ratios[:, 0]], [one, 0 * one]]))
        return _real_eigenvalues(ratios[:, 0]) + _carriers(ratios) ** 2

    def count(self, value: float) -> float:
        """Weyl's estimate of the number of eigenvalues below this one."""
        dim = self.space.dim
        density = math.pi ** (dim / 2) / math.gamma(dim / 2 + 1) / (2 * math.pi) ** dim
        boxes = (np.sqrt(np.maximum(self._squares(patch, value), 0).prod(0)).sum(-1) for patch in self.patches)
        return density * sum(float((box * patch.volumes).sum()) for box, patch in zip(boxes, self.patches, strict=True))

    def level(self, count: int) -> float | None:
        """About the eigenvalue that has this many below it."""
        return self._threshold(lambda value: self.count(value) > count, 1)

    def bottom(self) -> float | None:
        """A value below every well and every mode that a wall binds, or None if the coefficients show no such value."""
        bound, dim = np.zeros(len(self.space.mesh)), self.space.dim
        for cells, _, _, rates in self._attractive(
            0.0
        ):  # a corner binds along each axis, and a thin body from both sides
            np.maximum.at(bound, cells, dim * rates.max(1) * (rates.max(1) + 2 / self.space.domain.size.min()))
        return self._threshold(
            lambda value: any(
                (self._squares(patch, value).max(-1) > -bound[patch.cells, None]).any() for patch in self.patches
            ),
            0,
        )

    def _threshold(self, holds: Callable[[float], bool], side: int) -> float | None:
        """The eigenvalue just below (0) or above (1) that from which something holds."""
        lo, hi = -REACH, REACH
        if holds(self.unit * math.sinh(lo)) or not holds(self.unit * math.sinh(hi)):
            return None
        for _ in range(BISECTIONS):
            lo, hi = (lo, (lo + hi) / 2) if holds(self.unit * math.sinh((lo + hi) / 2)) else ((lo + hi) / 2, hi)
        return self.unit * math.sinh((lo, hi)[side])

    def _attractive(self, value: float) -> Iterator[tuple[Array, Array, Array, Array]]:
        """For walls that may bind a mode: their cells, the corners of their boxes, and decay rates along each axis."""
        for rows in self.walls:
            place, orders = rows.quadrature.place, np.array([jet.orders for jet in rows.jets])
            if len(present := np.unique(orders.sum(1))) < 2:
                continue
            slopes, points = np.moveaxis(self._slopes(rows, value), 1, -1), place.points.cpu().numpy()
            normals = np.ones_like(points) if place.normals is None else place.normals.cpu().numpy()
            rates = _decay_rates(slopes, orders.sum(1))
            if self.space.order == 2 and len(rows.spans) == 1 and [*present] == [0, 1] and place.normals is not None:
                rates = rates * (slopes[..., 0] * ((slopes @ orders) * normals).sum(-1) < 0)
            yield rows.cells.cpu().numpy(), points.min(1), points.max(1), (rates[..., None] * abs(normals)).max(1)
        domain, everywhere = self.space.domain, np.arange(len(self.space.mesh))
        for term in self.ties:  # they read several places, and may bind wherever they read a derivative
            jets = {index: probe for index, probe in enumerate(term.kernel.probes) if isinstance(probe, Jet)}
            middle = dict(enumerate((domain.lo + domain.hi) / 2)) | dict(term.where.fixed)
            self.hold(value)
            found = term.kernel.call(*self.space.tensor(np.array([*middle.values(), *[0] * len(term.kernel.probes)])))[
                1
            ]
            orders = np.array([sum(jet.orders) for jet in jets.values()])
            rate = _decay_rates(np.array([float(found[index]) for index in jets]), orders)
            for jet in jets.values():
                box = np.stack([domain.lo, domain.hi])
                for axis, at in (dict(term.where.fixed) | dict(jet.at)).items():
                    box[:, axis] = box[:, axis] if isinstance(at, str) else at
                if any(jet.orders):
                    yield everywhere, box[:1], box[1:], rate * (box[:1] == box[1:])

    def finer(self, value: float) -> Mesh | None:
        """Halves the tiles that cannot hold the waves of eigenvalues up to this one, or their tails."""
        space, mesh = self.space, self.space.mesh
        lo, hi, sides = mesh.cells.lo, mesh.cells.hi, 2 * mesh.half
        rates, barriers = np.zeros_like(sides), np.zeros_like(sides)
        for patch in self.patches:
            squares = np.moveaxis(self._squares(patch, value), 0, 2)
            barriers[patch.cells] = np.sqrt(np.maximum(-squares.max((1, 3)), 0))
            # By Hardy's inequality nothing is bound where k < 1/(2 d), at a distance d from a wall.
            harmless = (squares > 0) & (squares * patch.clearances[..., None] ** 2 <= 1 / 4)
            peaks = (_with_peaks(squares, patch.points) * ~harmless).max(-1)
            # A polynomial resolves more towards the ends of its tile, as its zeros crowd there.
            carriers = np.moveaxis(_carriers(patch.ratios[0]).max(-1), 0, 2) * (space.order == 2)
            waves = np.sqrt(np.maximum(peaks, 0)) + carriers * (peaks > 0)
            rates[patch.cells] = (waves * np.sqrt(np.maximum(1 - patch.points**2, 0))).max(1)
        marks = rates * sides * DEGREES_PER_RADIAN > space.degree
        # The Legendre series of exp(-s x) on a side h falls like exp(-n^2/(s h)).
        steepest = space.degree**2 / E_FOLDS
        for _, start, end, decay in [(None, lo, hi, rates), *self._attractive(value)]:
            start, end, decay = (each[decay.any(1)] for each in (start, end, decay))
            gaps = np.maximum(np.maximum(start - hi[:, None], lo[:, None] - end), 0).max(2, keepdims=True)
            if space.dim == 1:  # with more axes, lining every barrier would cost more than the solve
                decay = np.maximum(decay, barriers[:, None] * (gaps == 0))
            marks |= ((decay * sides[:, None] > steepest) & (E_FOLDS * sides[:, None] > steepest * gaps)).any(1)
        marks &= sides > SMALLEST * space.domain.size
        return Mesh(space.domain, *halve(mesh.lo, mesh.hi, mesh.by_tile(marks))) if marks.any() else None


def _carriers(ratios: Array) -> Array:
    """The wavenumber a that a magnetic term, as in (d/dx - i a)^2, adds to every wave. It is 0 for a real drift."""
    return np.sqrt(np.maximum(-(ratios[:, 1] * ratios[:, 1].swapaxes(-1, -2)).sum(-1), 0)) / 2


def _decay_rates(slopes: Array, orders: Array) -> Array:
    """The fastest rate at which a condition's terms of two orders balance, for slopes by jets of these orders."""
    sizes = {order: np.linalg.norm(slopes[..., orders == order], axis=-1) for order in np.unique(orders)}
    with np.errstate(all="ignore"):
        pairs = [(sizes[low] / sizes[high]) ** (1 / (high - low)) for low, high in combinations(sizes, 2)]
    return np.nan_to_num(pairs, posinf=0).max(0, initial=0.0)


def _with_peaks(squares: Array, points: Array) -> Array:
    """Each cell's largest value is raised by its lead over its neighbours, since a well may lie between the points."""
    squares, cells, dim = squares.copy(), np.arange(len(points)), points.shape[2]
    for axis, branch in np.ndindex(squares.shape[2:]):
        own = squares[..., axis, branch]
        peak = own.argmax(1)
        around = ((points - points[cells, peak, None]) ** 2).sum(2).argsort(1)[:, : 3**dim]
        own[cells, peak] += own[cells, peak] - np.take_along_axis(own, around, 1).min(1)
    return squares


def _real_eigenvalues(matrices: Array) -> Array:
    """Those of a batch. One that is nearer imaginary than real belongs to no wave, and is given as negative."""
    if matrices.shape[-1] == 1:
        return matrices[..., 0]
    if matrices.shape[-1] == 2:  # the closed form is far quicker
        (a, b), (c, d) = np.moveaxis(matrices, (-2, -1), (0, 1))
        values = ((a + d) / 2)[..., None] + np.sqrt(((a - d) / 2) ** 2 + b * c + 0j)[..., None] * [1, -1]
    else:
        values = np.linalg.eigvals(matrices)
    return np.where(abs(values.imag) > values.real, -abs(values), values.real)
