# Helmholtz: laplace(u) + k^2 u = 0, between three and four wavelengths across a square.
# The boundary holds the field of a line source just outside it, so the solution is Y0(k * distance).
domain x, y in [0, 1]
unknown u(x, y)
param k = 22
let source = bessely(0, k*sqrt((x + 0.2)^2 + (y - 0.3)^2))

laplace(u) + k^2*u = 0
u = source on boundary

exact u = source
train tolerance = 1e-8
