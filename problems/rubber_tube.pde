# A thick rubber tube under inner pressure, in plane strain: a neo-Hookean solid given by its energy and its supports.
# A quarter is modelled. The load keeps its size and direction as the bore widens (a dead load).
shape bore = disk((0, 0), 0.01)
domain x, y in (disk((0, 0), 0.02) - bore) & rectangle((0, 0), (0.02, 0.02))
unknown u(x, y), v(x, y)
param mu = 4e5, lambda = 1.6e6, p = 2e5

let U = (u, v)
let F = identity + grad(U)
let J = det(F)
let W = mu/2*(inner(F, F) - 2) - mu*log(J) + lambda/2*log(J)^2

minimize integral(W) - integral(dot(-p*normal, U) on bore)
u = 0 on x = 0
v = 0 on y = 0

report widening = u(0.01, 0)
