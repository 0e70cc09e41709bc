"""Branches of steady states, by pseudo-arclength continuation.

The parameter is one more unknown, and one more row holds the solution on a plane across the branch:

    F(u, p) = 0,    <(u, p) - (u0, p0), t0> = s,

where t0 is the tangent at the last point. That system is regular at a fold, and singular only where branches cross.
See Keller, in Applications of Bifurcation Theory (1977), and Allgower and Georg, Numerical Continuation Methods.
"""
