"""The derivation as the author reads it."""

from compiling import ENDS, HEAT, LINE, compiled

from symnn.output.explain import as_latex, as_text, explain

BURGERS = HEAT + "param nu = 0.01; u_t + u*u_x = nu*u_xx; u(x, 0) = sin(pi*x); u = 0 on boundary"


def test_text_has_the_residual_its_slopes_scales_conditions_and_joins():
    text = as_text(explain(compiled(BURGERS)))
    assert "R = u_t - nu*u_xx + u*u_x    (line 5)" in text
    assert "dR/du_xx = -nu" in text
    assert "size of the u_xx term = 0.01" in text
    assert "u = sin(pi*x)    (at t = 0; line 6)" in text
    assert "along `x`: `u` and `u_x`" in text


def test_latex_has_subscripts_and_greek_letters():
    text = as_latex(explain(compiled("domain θ in [0, 1]; unknown ψ(θ); param λ = 2; ψ′ = λ·ψ; ψ(0) = 1")))
    assert r"\frac{\partial R}{\partial \psi _{\theta }} = 1" in text
    assert text.isascii()


def test_fluxes_and_integrals_are_spelled_as_a_file_would():
    text = as_text(explain(compiled(LINE + "diff((2 if x < 0.3 else 5)*u', x) = integral(u(s), s, 0, x)" + ENDS)))
    assert "flux = n_x*(2 if x < 0.3 else 5)*u_x" in text
    assert "integral(u(s), s, 0, x)" in text


def test_a_huge_expression_is_left_to_the_code():
    assert "too long to show" in as_text(explain(compiled(LINE + "u'' = sum(x^n, n, 1, 600)" + ENDS)))


def test_check_says_what_kind_of_problem_it_is():
    assert compiled(BURGERS).description.startswith("A nonlinear PDE of second order, in time")
    assert compiled(LINE + "u = sin(x)").description.startswith("A function to fit")


def test_an_unknown_inside_a_branch_does_not_stall_the_search_for_an_energy():
    assert "min(" in as_text(explain(compiled(LINE + "u'' = 1 if x < 0.5 else min(2, u, 0.3)" + ENDS)))
