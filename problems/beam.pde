# An Euler-Bernoulli beam in SI units: E I w'''' = q, clamped at x = 0 and propped at x = L.
# By statics the prop carries 3 q L / 8 = 27 kN, and the clamp a moment of q L^2 / 8 = 54 kN m.
domain x in [0, L]
unknown w(x)
param L = 6, E = 210e9, I = 8.4e-5, q = 12e3

E*I*w'''' = q
w(0) = 0
w'(0) = 0
w(L) = 0
w''(L) = 0

report moment = -E*I*w''
report clamp_moment = E*I*w''(0)
report prop_force = E*I*w'''(L)
report sag = maximum(w)
