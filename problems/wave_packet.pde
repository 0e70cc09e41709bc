# Schroedinger's equation, i psi_t = -psi_xx/2 + x^2 psi/2, for a complex wave packet in a harmonic trap.
# It swings from x = 2 to x = -2 and back without spreading, and its probability stays 1.
domain x in [-8, 8]
time t in [0, 2*pi]
unknown complex psi(x, t)

1i*psi_t = -psi_xx/2 + x^2*psi/2
psi(x, 0) = exp(-(x - 2)^2/2)/pi^0.25
psi = 0 on boundary

exact psi = exp(-(x - 2*cos(t))^2/2 - 1i*(t/2 + 2*x*sin(t) - sin(2*t)))/pi^0.25
report density = abs(psi)^2
report probability = integral(abs(psi)^2) at t = 2*pi
