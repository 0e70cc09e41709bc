"""The conditions that only a corner has: derived from an energy, and asked for beside equations."""

import pytest
from compiling import SQUARE, compiled, of_kind, program

import symnn
from symnn.diagnostics import InputError

BENDING = "(u_xx^2 + u_yy^2 + 0.6*u_xx*u_yy + 1.4*u_xy^2)/2"
PLATE = SQUARE + f"minimize integral({BENDING} - u); "
FREE = (
    "u_xx + 0.3*u_yy = 0 on x = 1; u_xxx + 1.7*u_xyy = 0 on x = 1; "
    "u_yy + 0.3*u_xx = 0 on y = 1; u_yyy + 1.7*u_xxy = 0 on y = 1"
)
HINGED = "u = 0 on x = 0 or y = 0; u_xx = 0 on x = 0; u_yy = 0 on y = 0; "
STRONG = SQUARE + "laplace(laplace(u)) = 0; " + HINGED + FREE


def solve(text, **train):
    return symnn.solve(text.replace("; ", "\n"), train=train)


def corners(text):
    return {
        tuple(at for _, at in term.where.fixed) for term in of_kind(program(text), "condition") if term.where.fixed[1:]
    }


@pytest.mark.parametrize(
    ("held", "free"),
    [
        ("u = 0 on x = 0; u_x = 0 on x = 0", {(1, 0), (1, 1)}),
        ("u = 0 on x = 0 or y = 1", {(1, 0)}),
        ("u = 0 on x = 0 or (y = 1 and x < 0.5)", {(1, 0), (1, 1)}),
        ("u = 0 on x = 0; u_y = 0 on y = 0", {(1, 1)}),
        ("u = 0 on x = 0; u(1, 1) = 0", {(1, 0)}),
        ("u = 0 on x = 0 or y = 0; u_xy(1, 1) = 0", {(1, 1)}),
        ("u = 0 on boundary", set()),
        ("periodic y; u = 0 on x = 0; u_x = 0 on x = 0", set()),
    ],
)
def test_only_a_corner_that_is_free_to_move_gets_a_condition(held, free):
    assert corners(PLATE + held) - ({(1, 1)} if "u(1, 1)" in held else set()) == free


def test_a_plate_on_four_posts_sags_as_published():
    posts = "; ".join(f"u({x}, {y}) = 0" for x in (0, 1) for y in (0, 1))
    assert solve(PLATE + posts, tolerance=1e-3)(x=0.5, y=0.5) == pytest.approx(0.025506, rel=1e-3)


def test_a_twisting_load_gives_pure_twist():
    solution = solve(SQUARE + f"minimize integral({BENDING} - 7*u_xy); u = 0 on x = 0 or y = 0")
    assert solution.solved and solution(x=1.0, y=1.0) == pytest.approx(5)


def test_the_corner_terms_of_two_stiffened_edges_add_up():
    edges = "integral((u_y - 1)^2 on x = 1) + 3*integral((u_x + 1)^2 on y = 1)"
    text = SQUARE + f"minimize integral(u_x^2 + u_y^2) + {edges}; u = 0 on x = 0 or y = 0"
    (corner,) = (term for term in of_kind(program(text), "condition") if term.where.fixed[1:])
    assert corner.kernel.call(1.0, 1.0, 2.0, 5.0)[0] == 6 * (2 + 1) + 2 * (5 - 1)


def test_a_solid_gets_its_conditions_along_edges():
    text = "domain x, y, z in [0, 1]; unknown u(x, y, z); minimize integral(u_xx^2 + u_yy^2 + u_zz^2 + u_xy^2 - u); "
    assert corners(text + "u = 0 on x = 0 or y = 0") == {(1, 1)}


def test_equations_must_say_what_holds_at_a_free_corner():
    with pytest.raises(InputError, match="add `u_xy = 0 on x = 1 and y = 1`"):
        compiled(STRONG)
    for corner in ("u_xy = 5 on x = 1 and y = 1", "u(1, 1) = 5"):
        solution = solve(f"{STRONG}; {corner}")
        assert solution.solved and solution(x=0.5, y=1.0) == pytest.approx(2.5)
    compiled(STRONG + "; train loss = ritz")


def test_so_must_they_on_a_polygon():
    moment = "0.3*laplace(u) + 0.7*dot(normal, dot(grad(grad(u)), normal))"
    text = (
        "domain x, y in polygon((0, 0), (1, 0), (0, 1)); unknown u(x, y); laplace(laplace(u)) = 1; "
        f"u = 0 on x = 0; u_x = 0 on x = 0; {moment} = 0 on not x = 0; dn(laplace(u)) = 0 on not x = 0"
    )
    with pytest.raises(InputError, match=r"add `u_xx - u_yy - 2\*u_xy = 0 on x = 1 and y = 0`"):
        compiled(text)
    compiled(text + "; u_xx - u_yy - 2*u_xy = 0 on x = 1 and y = 0")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"minimize integral((5 if x < 0.4 else 1)*{BENDING} - u); u = 0 on x = 0 or x = 1", "meets a free edge"),
        (f"minimize integral((5 if x < 0.4 and y < 0.4 else 1)*{BENDING} - u); u = 0 on boundary", "turns or crosses"),
        (f"minimize integral({BENDING} - u); u(0, y) = u(1, y); u = 0 on y = 0", "ties to another value"),
        ("minimize integral(u_x^2 + u_y^2 + u^2 - u) + integral(u_y^2 on x = 1 and y < 0.5)", "part of a face"),
    ],
)
def test_what_cannot_be_derived_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        compiled(SQUARE + text)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("tolerance", "status"), [(1e-3, "converged"), (1e-6, "round_off")])
def test_a_cantilever_plate_sags_as_finite_elements_say(tolerance, status):
    solution = solve(PLATE + "u = 0 on x = 0; u_x = 0 on x = 0", tolerance=tolerance)
    assert solution.status == status
    assert solution(x=1.0, y=0.5) == pytest.approx(0.129075, rel=solution.summary["error_estimate"])
