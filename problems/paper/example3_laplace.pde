# Laplace's equation on the unit square with u = x y on the boundary, which is also the solution.
# A trial function would therefore give the answer away, so the boundary is a penalty.
domain x, y in [0, 1]
unknown u(x, y)

-laplace(u) = 0
u = x*y on boundary
exact u = x*y

network sigmoid(16)
train boundary = penalty, points = 100
