# A steel ball at 850 C is dropped into oil at 40 C: rho c T_t = k laplace(T), with
# Newton's cooling at the surface. The centre needs no condition. SI units.
domain r in [0, R]
time t in [0, 120]
spherical r
unknown T(r, t)
param R = 0.025, k = 30, rho = 7800, c = 600, h = 1200

rho*c*T_t = k*laplace(T)
T(r, 0) = 850
-k*T_r = h*(T - 40) on r = R

report core_at_300 = t where T(0, t) = 300
