"""The calls that make one shape from another, or from a CAD file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from sympy import Expr, S, cos, sin, sqrt

from symnn.diagnostics import InputError, error, listing
from symnn.model.core.context import Scope
from symnn.model.core.trees import call
from symnn.model.core.values import Figure, Value, kind
from symnn.model.regions.moves import Similarity, Vector, dot, extruded
from symnn.model.regions.shapes import MOST_PRIMITIVES, combine, whole_shape
from symnn.syntax import nodes
from symnn.syntax.files import PartFile

if TYPE_CHECKING:
    from symnn.model.expressions.elaborator import Elaborator

MOST_NAMED = 12  # in a message


class Arguments:
    """Those of one call, read in order."""

    def __init__(self, elaborator: Elaborator, given: Sequence[nodes.Node], scope: Scope, example: str) -> None:
        self.elaborator, self.symbols, self.left, self.scope = elaborator, elaborator.symbols, list(given), scope
        self.name, self.hint, self.span = example.partition("(")[0], f"as in `{example}`", given[0].span

    def fault(self, message: str) -> InputError:
        """Of the argument that was read last."""
        return error(self.span, message, self.hint)

    def node(self) -> nodes.Node:
        if not self.left:
            raise error(None, f"`{self.name}` needs more arguments", self.hint)
        self.span = self.left[0].span
        return self.left.pop(0)

    def figure(self, *dimensions: int) -> Figure:
        if not isinstance(value := self.elaborator.value(self.node(), self.scope), Figure):
            raise self.fault(f"`{self.name}` needs a shape here, not {kind(value)}")
        if dimensions and value.dimension not in dimensions:
            wanted = " or ".join(map(str, dimensions))
            raise self.fault(f"`{self.name}` takes a shape of {wanted} dimensions, and this has {value.dimension}")
        return value

    def constant(self) -> Expr:
        return self.elaborator.constant(self.node(), self.scope)

    def positive(self) -> Expr:
        if (number := self.symbols.number(value := self.constant())) <= 0:
            raise self.fault(f"this must be positive, and is {number:g}")
        return value

    def vector(self, dimension: int) -> Vector:
        value = self.elaborator.value(self.node(), self.scope)
        entries = value if isinstance(value, tuple) else (value,)
        if len(entries) != dimension or not all(isinstance(e, Expr) and self.symbols.is_constant(e) for e in entries):
            raise self.fault(f"this must be {dimension} real constants, one for each coordinate")
        return entries

    def direction(self, dimension: int) -> Vector:
        vector = self.vector(dimension)
        if self.symbols.number(square := dot(vector, vector)) == 0:
            raise self.fault("a direction cannot be zero")
        return [entry / sqrt(square) for entry in vector]

    def about(self, figure: Figure, turn: Sequence[Vector], factor: Expr = S.One) -> Figure:
        """Moved so that the last argument, or else the origin, stays where it is."""
        fixed = self.vector(figure.dimension) if self.left else (S.Zero,) * figure.dimension
        return self.moved(figure, turn, factor, [x - factor * dot(r, fixed) for x, r in zip(fixed, turn, strict=True)])

    def moved(self, figure: Figure, turn: Sequence[Vector], factor: Expr, shift: Vector) -> Figure:
        from symnn.model.regions.shape_faults import shape_fault
        from symnn.model.regions.shapes import primitives

        data = Similarity(self.symbols, turn, factor, shift)(figure.data)
        for fault in filter(None, (shape_fault(part) for part in primitives(data) if part[0] != "polygon")):
            raise error(None, fault)
        corners = [[factor * dot(r, each) + by for r, by in zip(turn, shift, strict=True)] for each in figure.corners]
        return Figure(data, figure.dimension, tuple(map(tuple, corners)) if data[0] == "box" else ())


def _identity(dimension: int) -> list[list[Expr]]:
    return [[S(int(i == j)) for j in range(dimension)] for i in range(dimension)]


def _translate(given: Arguments) -> Figure:
    figure = given.figure()
    return given.moved(figure, _identity(figure.dimension), S.One, given.vector(figure.dimension))


def _scale(given: Arguments) -> Figure:
    figure = given.figure()
    return given.about(figure, _identity(figure.dimension), given.positive())


def _mirror(given: Arguments) -> Figure:
    figure = given.figure(1, 2, 3)
    normal, rows = given.direction(figure.dimension), _identity(figure.dimension)
    return given.about(figure, [[e - 2 * normal[i] * normal[j] for j, e in enumerate(r)] for i, r in enumerate(rows)])


def _rotate(given: Arguments) -> Figure:
    """By Rodrigues' formula."""
    figure, angle = given.figure(2, 3), given.constant()
    c, s, axes = call(cos, angle), call(sin, angle), range(figure.dimension)
    x, y, z = axis = given.direction(3) if figure.dimension == 3 else (0, 0, 1)
    cross = ((0, -z, y), (z, 0, -x), (-y, x, 0))
    turn = [[c * int(i == j) + s * cross[i][j] + (1 - c) * axis[i] * axis[j] for j in axes] for i in axes]
    return given.about(figure, turn)


def _union(given: Arguments) -> Figure:
    term, counter, elaborator = given.node(), given.node(), given.elaborator
    if not isinstance(counter, nodes.Name):
        raise error(None, "`union` takes a shape, a counter and two limits", f"{given.hint}; two shapes are `a + b`")
    first = elaborator.whole(given.node(), -(10**9), 10**9, given.scope)
    last = elaborator.whole(given.node(), first, first + MOST_PRIMITIVES - 1, given.scope)
    joined = None
    for count in range(first, last + 1):
        if not isinstance(value := elaborator.value(term, given.scope.with_name(counter.name, S(count))), Figure):
            raise error(term.span, f"`union` needs a shape here, not {kind(value)}", given.hint)
        joined = combine("+", [joined, value]) if joined else value
    assert joined
    return joined


def _extrude(given: Arguments) -> Figure:
    from symnn.model.regions.shape_faults import shape_fault

    figure, ends = given.figure(2), sorted((given.constant(), given.constant()), key=given.symbols.number)
    bottom, top = map(given.symbols.number, ends)
    if shape_fault(("box", (bottom,), (top,))):
        raise given.fault(f"both ends are at {top:g}, so this has no inside")
    if figure.data[0] == "faces":
        raise error(None, "an edge cannot be extruded", "choose the faces of the solid")
    corners = tuple((*corner, end) for corner, end in zip(figure.corners, ends, strict=False))
    return Figure(extruded(figure.data, bottom, top), 3, corners)


def _revolve(given: Arguments) -> Figure:
    from math import tau

    from symnn.geometry import build

    data = whole_shape(given.figure(2), slits=False).data
    if build(data).is_empty() or (bounds := build(data).bounds())[0][0] < -1e-9 * bounds[1][0]:
        raise given.fault("this shape's first coordinate becomes the radius, so it must lie where that is positive")
    angle = given.symbols.number(given.positive()) if given.left else tau
    if angle > tau:
        raise given.fault(f"the angle is in radians and at most 2*pi, and this one is {angle:g}")
    return Figure(("revolved", data, angle), 3)


def _fillet(given: Arguments) -> Figure:
    figure, radius, points = whole_shape(given.figure(2, 3), slits=False), given.positive(), []
    while given.left:
        points.append(tuple(map(given.symbols.number, given.vector(figure.dimension))))
    return Figure(("fillet", figure.data, given.symbols.number(radius), tuple(points)), figure.dimension)


def _part(given: Arguments) -> Figure:
    from symnn.geometry.parts import part_data

    if not isinstance(name := given.node(), nodes.String):
        raise given.fault("`part` takes the name of a file, in quotes")
    text: Any = given.elaborator.context.read_table(PartFile(name.span, name.value))
    return Figure(*part_data(name.value, text))


def _chosen(given: Arguments, noun: str, names: Sequence[str]) -> tuple[int, ...]:
    """Numbers from 1, for the remaining arguments, each of which is such a number or a name."""
    found = set[int]()
    while given.left or not found:
        if not isinstance(node := given.node(), nodes.String):
            found.add(given.elaborator.whole(node, 1, len(names), given.scope))
        elif node.value and node.value in names:
            found |= {number for number, name in enumerate(names, 1) if name == node.value}
        else:
            known = [f'"{name}"' for name in dict.fromkeys(names) if name][:MOST_NAMED]
            hint = f"it has {listing(known)}" if known else f"it has no names: give a number from 1 to {len(names)}"
            raise error(node.span, f'this shape has no {noun} called "{node.value}"', hint)
    return tuple(sorted(found))


def _meshed(given: Arguments) -> tuple[Figure, Any]:
    from symnn.geometry import build, is_meshed

    if not is_meshed((figure := whole_shape(given.figure())).data):
        raise error(given.span, "only a CAD shape has numbered parts", "use a test, or the name of a simple shape")
    return figure, build(figure.data)


def _face(given: Arguments) -> Figure:
    figure, shape = _meshed(given)
    return Figure(("faces", figure.data, _chosen(given, "face", shape.survey.face_names)), figure.dimension)


def _solid(given: Arguments) -> Figure:
    figure, shape = _meshed(given)
    return Figure(("solids", figure.data, _chosen(given, "solid", shape.survey.solid_names)), figure.dimension)


def _called(
    make: Callable[[Arguments], Figure], example: str, elaborator: Elaborator, nodes: Sequence[nodes.Node], scope: Scope
) -> Value:
    figure = make(given := Arguments(elaborator, nodes, scope, example))
    if given.left:
        raise error(given.left[0].span, f"`{given.name}` takes no more arguments", given.hint)
    return figure


EXAMPLES = {
    _translate: "translate(pin, (10, 0, 0))",
    _rotate: "rotate(plate, pi/6)` in the plane, or `rotate(pin, pi/6, (0, 0, 1))",
    _mirror: "mirror(pin, (1, 0, 0))",
    _scale: "scale(pin, 0.001)",
    _union: "union(translate(pin, (10*i, 0, 0)), i, 0, 3)",
    _extrude: "extrude(disk((0, 0), 1), 0, 5)",
    _revolve: "revolve(rectangle((1, 0), (2, 5)), pi/2)",
    _fillet: "fillet(bracket, 2, (10, 0, 40))",
    _part: 'part("bracket.step")',
    _face: 'face(bracket, "bore", 7)',
    _solid: 'solid(assembly, "lid")',
}
CONSTRUCTIONS = {example.partition("(")[0]: partial(_called, make, example) for make, example in EXAMPLES.items()}
