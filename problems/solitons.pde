# Korteweg-de Vries: u_t + 6 u u_x + u_xxx = 0. A soliton of speed c has height c/2.
# The tall one overtakes the short one, and both come out unchanged but shifted.
domain x in [-24, 24]
time t in [0, 12]
periodic x
unknown u(x, t)
let soliton(c, centre) = c/2*sech(sqrt(c)/2*(x - centre))^2

u_t + 6*u*u_x + u_xxx = 0
u(x, 0) = soliton(1.96, -10) + soliton(0.81, -3)

report mass = integral(u) at t = 12   # stays 2*(sqrt(1.96) + sqrt(0.81)) = 4.6
train tolerance = 1e-4
