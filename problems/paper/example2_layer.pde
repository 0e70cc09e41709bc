# -eps u'' + u' = 0 on [0, 1], u(0) = 0, u(1) = 1: a boundary layer of width eps at x = 1.
domain x in [0, 1]
unknown u(x)
param eps = 0.1

-eps*u'' + u' = 0
u(0) = 0
u(1) = 1
exact u = (exp(x/eps) - 1)/(exp(1/eps) - 1)

network sigmoid(16)
train points = 100
