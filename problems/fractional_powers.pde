# D^(1/2) u = 2 t^(3/2)/gamma(5/2) + gamma(7/4) t^(1/4)/gamma(5/4), u(0) = 1, with Caputo's derivative.
# The solution is 1 + t^(3/4) + t^2, and a Muntz network prints that formula.
time t in [0, 1]
unknown u(t)

caputo(u, t, 0.5) = 2*t^1.5/gamma(2.5) + gamma(1.75)*t^0.25/gamma(1.25)
u(0) = 1
exact u = 1 + t^0.75 + t^2

network muntz(3)
