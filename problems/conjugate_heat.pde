# Conjugate heat transfer: slow flow along a channel cools a plate that is heated from within
shape fluid = rectangle((0, 0), (4, 1))
domain x in [0, 4], y in [0, 1.5]
unknown u(x, y), v(x, y), p(x, y) in fluid
unknown T(x, y)
param Re = 20, Pe = 10, ratio = 8
let U = (u, v)
let k = 1 if inside(fluid) else ratio
let source = 0 if inside(fluid) else sin(pi*x/4)^2

Re*dot(grad(U), U) = -grad(p) + laplace(U)
div(U) = 0
U = (6*y*(1 - y), 0) on fluid
p(4, 0.5) = 0

(Pe*dot(U, grad(T)) if inside(fluid) else 0) = div(k*grad(T)) + source
k*T_x = (Pe*u*T if inside(fluid) else 0) on x = 0    # the fluid enters cold
dn(T) = 0 on boundary and not x = 0

report pressure_drop = p(0, 0.5)
report hottest = maximum(T)
report outlet = integral(u*T on x = 4)    # the mixed temperature, which is 1/Pe as the plate gives a heat of 1
train tolerance = 1e-5
