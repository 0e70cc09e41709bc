# A cantilever with a load P at its tip rests on a spring at mid-span. Only the energy and the clamp are stated: the
# free end's conditions and the jump in shear at the spring are derived.
# The spring carries 5*P/(2 + 48*EI/(k*L^3)).
domain x in [0, L]
unknown w(x)
param L = 2, EI = 2e5, P = 1000, k = 1.2e6

minimize integral(EI*w''^2/2) + k*w(L/2)^2/2 - P*w(L)
w(0) = 0
w'(0) = 0

report spring = k*w(L/2)
report tip = w(L)
