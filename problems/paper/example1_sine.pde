# -u'' - (pi^2/4) u = 0 on [0, 1], u(0) = 0, u(1) = 1. The solution is sin(pi x/2).
# Symmetric, so all four losses apply: try --train loss=ritz, or --train boundary=penalty.
domain x in [0, 1]
unknown u(x)

-u'' - pi^2/4*u = 0
u(0) = 0
u(1) = 1
exact u = sin(pi*x/2)

network sigmoid(16)
train points = 100
