# Convection against weak diffusion: -eps u'' + u' = 2x with u = 0 at both ends.
# The solution follows x^2, then drops to zero in a layer of width eps at x = 1.
domain x in [0, 1]
unknown u(x)
param eps = 1e-5

-eps*u'' + u' = 2*x
u = 0 on boundary

exact u = x^2 + 2*eps*x - (1 + 2*eps)*(exp((x - 1)/eps) - exp(-1/eps))/(1 - exp(-1/eps))
report wall_flux = -eps*u'(1)
train tolerance = 1e-9
