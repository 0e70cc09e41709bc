# Poisson's equation in the unit cube of eight dimensions, with solution exp(-|x|^2/2).
domain a, b, c, d, f, g, h, k in [0, 1]
unknown u(a, b, c, d, f, g, h, k)
let r2 = a^2 + b^2 + c^2 + d^2 + f^2 + g^2 + h^2 + k^2

laplace(u) = (r2 - 8)*exp(-r2/2)
u = exp(-r2/2) on boundary
exact u = exp(-r2/2)

train boundary = penalty, tolerance = 1e-4
