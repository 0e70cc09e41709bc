# Allen-Cahn: u_t = eps^2 u_xx + u - u^3. A small ripple separates into the phases u = 1 and u = -1,
# with walls of width eps between them. The free energy can only fall.
domain x in [0, 1]
time t in [0, 8]
periodic x
unknown u(x, t)
param eps = 0.015

u_t = eps^2*u_xx + u - u^3
u(x, 0) = 0.2*sin(2*pi*x) + 0.3*cos(4*pi*x)

report energy = integral(eps^2*u_x^2/2 + (1 - u^2)^2/4) at t = 8
