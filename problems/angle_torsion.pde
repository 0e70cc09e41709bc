# Prandtl's stress function in an L-shaped section, on one small network. The derived trial function is zero on the
# whole outline, and grows from the inward corner as r^(2/3), as the solution does.
domain x, y in rectangle((-1, -1), (1, 1)) - rectangle((0, 0), (1, 1))
unknown u(x, y)

-laplace(u) = 2
u = 0 on boundary

report stiffness = 2*integral(u)
network legendre(14)
train boundary = exact
