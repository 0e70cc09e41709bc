# Stokes flow along a channel, stated as its weak form. A pressure drop drives it through the open ends, whose
# conditions are natural. Poiseuille's flow rate is drop*H^3/(12*mu*L).
domain x in [0, L], y in [0, H]
unknown u(x, y), v(x, y), p(x, y)
test a for u, b for v, q for p
param L = 3, H = 1, mu = 0.5, drop = 9

let U = (u, v), V = (a, b)
integral(mu*inner(grad(U), grad(V)) - p*div(V)) = -integral(drop*dot(normal, V) on x = 0)
integral(q*div(U)) = 0
U = 0 on y = 0 or y = H

report rate = integral(u on x = L)
