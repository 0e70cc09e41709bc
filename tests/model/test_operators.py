"""`det`, `inverse`, `cross`, `curl` and `inner`, against torch's own."""

import pytest
import torch
from compiling import applied, compiled, program, slope

from symnn.diagnostics import InputError

PLANE = "domain x, y in [0, 1]; unknown u(x, y); laplace(u) = 1; u = 0 on boundary; "
SOLID = "domain x, y, z in [0, 1]; unknown u(x, y, z); laplace(u) = 1; u = 0 on boundary; "
RADIAL = "domain r, z in [0, 1]; axisymmetric r; unknown u(r, z); laplace(u) = 1; u = 0 on boundary; "
POINTS = torch.rand(3, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def field(x, y, z=0.0):
    return torch.sin(x + 2 * y + 3 * z) + x * y


def reported(text, dim):
    return torch.stack([applied(each.kernel, [field], list(POINTS[:dim])) for each in program(text).reports], -1)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_det_inverse_and_inner(size):
    rows = [", ".join(f"sin({(i + 1) ** 2 * (j + 2)}*x + {j**3}*y)" for j in range(size)) for i in range(size)]
    text = PLANE + f"let A = (({'), ('.join(rows)})); report "
    matrix = reported(text + "a = A", 2).view(-1, size, size)
    assert torch.allclose(reported(text + "a = det(A)", 2)[:, 0], matrix.det())
    assert torch.allclose(reported(text + "a = inverse(A)", 2).view_as(matrix), matrix.inverse())
    assert torch.allclose(reported(text + "a = inner(A, transpose(A))", 2)[:, 0], (matrix * matrix.mT).sum((1, 2)))


@pytest.mark.parametrize(
    ("dim", "written", "left", "right", "picked"),
    [
        (3, "cross((x, y, z), (u, x*u, y))", [1, 1, 1], [1, 1, 1], [0, 1, 2]),
        (2, "cross((x, y), (u, x*u))", [1, 1, 0], [1, 1, 0], [2]),
        (2, "cross((x, y), y)", [1, 1, 0], [0, 0, 1], [0, 1]),
        (2, "-cross(y, (x, y))", [1, 1, 0], [0, 0, 1], [0, 1]),
    ],
)
def test_cross_takes_the_plane_as_part_of_space(dim, written, left, right, picked):
    x, y, u = *POINTS[:2], field(*POINTS[:dim])
    expected = torch.linalg.cross(POINTS.T * torch.tensor(left), torch.stack([u, x * u, y], 1) * torch.tensor(right))
    assert torch.allclose(reported((PLANE, SOLID)[dim - 2] + f"report a = {written}", dim), expected[:, picked])


@pytest.mark.parametrize(
    ("dim", "written", "picked"),
    [(3, "curl((u, x*u, y*u))", [0, 1, 2]), (2, "curl((u, x*u))", [2]), (2, "curl(y*u)", [0, 1])],
)
def test_curl(dim, written, picked):
    place = [each.clone().requires_grad_() for each in POINTS]
    vector = [factor * field(*place[:dim]) for factor in (1, *place[:2])]
    curl = [slope(vector[j], place[i]) - slope(vector[i], place[j]) for i, j in ((1, 2), (2, 0), (0, 1))]
    assert torch.allclose(
        reported((PLANE, SOLID)[dim - 2] + f"report a = {written}", dim), torch.stack(curl, 1)[:, picked]
    )


def test_a_files_own_names_hide_them():
    text = PLANE + "param det = 2, cross = 3; let curl(s) = 5*s; let inverse = x, inner = y; "
    found = reported(text + "report a = det*cross*curl(inverse) + inner", 2)
    assert torch.allclose(found[:, 0], 30 * POINTS[0] + POINTS[1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLANE + "report a = det((x, y))", "square matrix"),
        (PLANE + "report a = inverse(((1, 2), (2, 4)))", "singular"),
        (PLANE + "report a = cross(x, y)", "cannot join"),
        (PLANE + "report a = cross((x, y))", "2 arguments"),
        (PLANE + "report a = inner((x, y), identity)", "does not go with"),
        (SOLID + "report a = curl(u)", "vector of 3"),
        ("domain x in [0, 1]; unknown u(x); curl(u) = 1", "two or three"),
        (RADIAL + "report a = curl((u, u))", "hoop"),
        (RADIAL + "report a = det(identity + grad((u, u^2)))", "hoop"),
        (RADIAL + "report a = cross((r, z), (u, 1))", "ambiguous"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(InputError, match=cause):
        compiled(text)
