"""Which shape data are planes and quadrics, and which only the CAD kernel can build."""

from __future__ import annotations

from collections.abc import Iterator

from symnn.program import ShapeData

OPERATIONS = ("union", "difference", "intersection", "complement")
OF_ANOTHER = ("moved", "prism", "revolved", "fillet", "solids", "faces")  # whose first item is a shape
MESHED = ("part", "revolved", "fillet", "cone", "torus", "spline", "slit")


def nodes(data: ShapeData) -> Iterator[ShapeData]:
    """The shape, and every one that it is made from."""
    yield data
    for part in data[1:] if data[0] in OPERATIONS else data[1:2] if data[0] in OF_ANOTHER else ():
        yield from nodes(part)


def is_meshed(*shapes: ShapeData | None) -> bool:
    """Whether any of them is known only by its mesh."""
    return any(node[0] in MESHED for data in shapes if data for node in nodes(data))


def has_slit(data: ShapeData) -> bool:
    return any(node[0] == "slit" for node in nodes(data))


def is_slit(data: ShapeData) -> bool:
    """Whether it is nothing but cuts of no width."""
    if data[0] == "union":
        return all(map(is_slit, data[1:]))
    return is_slit(data[1]) if data[0] in ("moved", "prism") else data[0] == "slit"


def without_slits(data: ShapeData) -> tuple[ShapeData, list[ShapeData]]:
    """The shape uncut, and its slits. Only a difference can hold them, before its other operands."""
    if data[0] != "difference":
        return data, []
    first, slits = without_slits(data[1])
    holes = [part for part in data[2:] if not is_slit(part)]
    return ("difference", first, *holes) if holes else first, [*slits, *filter(is_slit, data[2:])]
