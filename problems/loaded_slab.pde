# A simply supported square plate under a point load at its centre. Navier's series gives 0.0116008*P*a^2/D there.
domain x, y in [0, a]
unknown w(x, y)
param a = 4, D = 2e7, nu = 0.2, P = 5e4

minimize integral(D/2*(laplace(w)^2 - 2*(1 - nu)*(w_xx*w_yy - w_xy^2))) - P*w(a/2, a/2)
w = 0 on boundary

report deflection = w(a/2, a/2)
