# Viscous Burgers: u_t + u u_x = nu u_xx. The two halves of a sine wave run into each other,
# and form a front about 0.01 wide at x = 0.
domain x in [-1, 1]
time t in [0, 1]
unknown u(x, t)
param nu = 0.01/pi

u_t + u*u_x = nu*u_xx
u(x, 0) = -sin(pi*x)
u = 0 on boundary

report slope = u_x(0, 1.6037/pi)   # near its steepest
train tolerance = 1e-9
