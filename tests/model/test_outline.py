import numpy as np
import pytest
import sympy as sp

from symnn.geometry import build, sample_outline
from symnn.model.regions.outline import inside_test, outline_test
from symnn.model.regions.outline_parts import outline_parts
from symnn.model.regions.selections import selections
from symnn.model.regions.shape_faults import domain_fault, shape_fault

x, y, z = sp.symbols("x y z", real=True)
SQUARE = ("box", (0, 0), (1, 1))
QUARTER = ("box", (0.5, 0.5), (1, 1))
HOLE = ("ball", (0.3, 0.3), 0.1)
PLATE = ("difference", SQUARE, HOLE)
SHAPES = [
    HOLE,
    PLATE,
    ("difference", SQUARE, QUARTER),
    ("union", SQUARE, ("box", (1, 0), (2, 0.5))),
    ("polygon", ((0, 0), (2, 0), (1, 0.4), (1, 1), (0.2, 0.7))),
    ("intersection", ("ellipse", (0, 0), 2, 1), ("polygon", ((0, 0), (3, 0), (0, 3)))),
    ("difference", ("cylinder", (0, 0, 0), (1, 1, 2), 0.4), ("ball", (0, 0, 0), 0.5)),
]


def holds(test, points):
    return selections([test], dict(zip((x, y, z), points.T, strict=False)), len(points))[:, 0]


def places(domain, tests, symbols=(x, y)):
    found = {}
    for part in outline_parts(domain, symbols, tests):
        found.setdefault(tuple(sorted(part.selected)), []).append(part.place)
    return found


def at(symbol, value):
    return abs(symbol - value) <= 1e-12


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (("polygon", ((0, 0), (1, 1), (1, 0), (0, 1))), "from (0, 0) to (1, 1) cuts the edge from (1, 0) to (0, 1)"),
        (("polygon", ((0, 0), (2, 0), (2, 1), (1, 0), (0, 1))), "touches itself at (1, 0)"),
        (("polygon", ((0, 0), (2, 0), (1, 0), (1, 1))), "touches itself at (1, 0)"),
        (("polygon", ((0, 0), (0.1, 0.3), (0.2, 0.6))), "one line"),
        (("polygon", ((0, 0), (1, 1), (1, 1))), "three different"),
        (("polygon", ((0, 0),) * 2001), "may have 2000 vertices"),
        (("ball", (0, 0), -1), "positive"),
        (("ellipse", (0, 0), 1, 0), "positive"),
        (("ball", (1e9, 0), 1e-6), "lost in rounding"),
        (("box", (0, 2), (1, 2)), "coordinate 2"),
        (("cylinder", (0, 0, 0), (0, 0, 0), 1), "both ends"),
    ],
)
def test_faulty_primitives_are_named(data, words):
    assert words in shape_fault(data)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_closed_polygon_with_a_vertex_inside_an_edge_is_sound(unit):
    vertices = unit * np.array([(0, 0), (0.5, 0), (1, 0), (1, 1), (0.5, 0.1), (0, 1), (0, 0)])
    assert shape_fault(("polygon", tuple(map(tuple, vertices)))) is None


def test_an_empty_domain_is_traced_to_its_operation():
    assert domain_fault(PLATE) is None
    assert "covers all" in domain_fault(("difference", HOLE, SQUARE))
    assert "covers all" in domain_fault(("difference", SQUARE, ("polygon", ((0, 0), (1, 0), (1, 1), (0, 1)))))
    assert "do not overlap" in domain_fault(("difference", ("intersection", HOLE, QUARTER), HOLE))
    assert "do not overlap" in domain_fault(("intersection", ("ball", (0, 0, 0), 1), ("ball", (2, 0, 0), 1)))


@pytest.mark.parametrize("data", SHAPES)
def test_sympy_tests_agree_with_the_shape(data):
    shape, rng = build(data), np.random.default_rng(0)
    symbols = (x, y, z)[: shape.dim]
    inside, on = inside_test(data, symbols), outline_test(data, symbols, data)
    points = rng.uniform(*shape.bounds(), (500, shape.dim))
    edge, _, normals = sample_outline(shape, 300, rng)
    assert np.array_equal(holds(inside, points), shape.contains(points))
    assert holds(inside, edge).all() and holds(on, edge).all()
    assert not holds(inside, edge + 1e-12 * normals).any()
    assert not holds(on, np.concatenate([points, edge + 1e-8 * normals, edge - 1e-8 * normals])).any()


def test_seams_and_removed_edges_are_no_outline():
    joined, notched = SHAPES[3], SHAPES[2]
    seam, removed = np.array([[1, 0.25]]), np.array([[1, 0.75]])
    assert holds(inside_test(joined, (x, y)), seam) and not holds(outline_test(joined, (x, y), joined), seam)
    assert not holds(inside_test(notched, (x, y)) | outline_test(notched, (x, y), notched), removed)


def test_parts_say_where_nothing_or_too_much_holds():
    tests = [outline_test(HOLE, (x, y), PLATE), at(x, 0) | at(x, 1), at(y, 0) & (x < 0.4999), at(y, 0) & (x > 0.5)]
    found = places(PLATE, [*tests, at(x, 1) & (y > 0.75), at(x, 2)])
    assert found[0,] == ["the circle about (0.3, 0.3) of radius 0.1"]
    assert sorted(found[()]) == ["the edge from (0, 1) to (1, 1)", "the edge from (0.4999, 0) to (0.5, 0)"]
    assert found[1, 4] == ["the edge from (1, 0.75) to (1, 1)"]
    assert not any(5 in selected for selected in found)


def test_touching_at_a_point_selects_nothing():
    assert list(places(("ball", (0, 0), 1), [at(x, 1), at(y, 0), at(x - y, 0)])) == [()]


def test_parts_of_a_solid():
    cavity = ("ball", (0, 0, 0), 0.5)
    solid = ("difference", ("box", (-1, -1, -1), (1, 1, 1)), cavity)
    on_cavity = outline_test(cavity, (x, y, z), solid)
    found = places(solid, [on_cavity, ~on_cavity & (z < 1 - 1e-12)], (x, y, z))
    assert found[0,] == ["the sphere about (0, 0, 0) of radius 0.5"]
    assert found[()] == ["the face z = 1"] and len(found[1,]) == 5


def test_tests_may_call_any_function():
    values = np.linspace(0.1, 3, 20)
    branch = sp.Piecewise((sp.erf(x), x < 1), (sp.besselj(0, x), True))
    tests = [sp.Gt(branch + sp.atan2(x, 2) * sp.sech(x), 0.6, evaluate=False), sp.true]
    expected = [[bool(test.subs(x, value)) for test in tests] for value in values]
    assert selections(tests, {x: values}, 20).tolist() == expected
