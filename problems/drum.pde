# The modes of a ring-shaped drum: -laplace(u) = lambda u between circles of radius 0.3 and 1.
# With k = sqrt(lambda), J_n(0.3 k) Y_n(k) = J_n(k) Y_n(0.3 k). Each n above 0 gives a pair.
domain x, y in disk((0, 0), 1) - disk((0, 0), 0.3)
unknown u(x, y)
eigenvalue lambda lowest 6

-laplace(u) = lambda*u
u = 0 on boundary

train tolerance = 1e-5
