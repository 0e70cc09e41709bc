"""The Galerkin loss on body-fitted cells: continuous polynomials on curved simplices, graded and raised in degree.

With the compiler's weak terms f, each against a derivative D of a test function, the weights solve

    sum over terms of  integral f(x, u, grad u) D v = 0   for every unit v that is zero where u is given.

Where the equations have an energy, that is its minimum. See Szabo and Babuska, Finite Element Analysis (1991).
"""
