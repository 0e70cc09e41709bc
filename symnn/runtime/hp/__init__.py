"""The default solver: hp least-squares spectral elements, in space and time.

On each cell K the unknowns are Legendre series, with no continuity built in. Training minimises

    J(u) = sum_K w_K |F(u)|^2_K + sum_E w_E |B(u)|^2_E + sum_f sum_{k < m} w_fk |[d^k u/dn^k]|^2_f,

where F is an equation of order m, B a condition on the boundary part E, and [.] the jump across a face f. Norms are
Gauss sums in which low moments count for more, and the weights w come from the sizes of the operators. See Proot and
Gerritsma, J. Comput. Phys. 181 (2002), 454-477, and docs/architecture.md.
"""
