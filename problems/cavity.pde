# The lid-driven cavity: steady incompressible Navier-Stokes in a square whose top slides to the right.
# The velocity jumps at the two upper corners, where the pressure is unbounded.
domain x, y in [0, 1]
unknown u(x, y), v(x, y), p(x, y)
param Re = 400
let velocity = (u, v)

dot(grad(velocity), velocity) = -grad(p) + laplace(velocity)/Re
div(velocity) = 0
velocity = (1, 0) on y = 1
velocity = 0 on boundary and not y = 1
p(0.5, 0.5) = 0

report backflow = minimum(u) at x = 0.5
train tolerance = 1e-3
