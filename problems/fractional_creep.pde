# Creep of a fractional Kelvin-Voigt solid under a unit load: D^alpha(strain) + strain = 1, with Caputo's
# derivative. The strain is 1 - E_alpha(-t^alpha), a Mittag-Leffler function whose slope is infinite at t = 0.
time t in [0, 4]
unknown strain(t)
param alpha = 0.7

caputo(strain, t, alpha) + strain = 1
strain(0) = 0

report final = strain(4)
