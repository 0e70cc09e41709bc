# Heat lost from a lagged pipe, per metre: 2*pi*(T0 - Ta)/(log(b/a)/k + 1/(h*b)).
# Below the critical radius b = k/h, thicker lagging loses more heat, so the slope by b is positive.
param a = 0.004, b = 0.01, k = 0.16, h = 10, T0 = 80, Ta = 20
domain r in [a, b]
axisymmetric r
unknown T(r)

div(k*grad(T)) = 0
T(a) = T0
-k*T'(b) = h*(T(b) - Ta)

report loss = integral(h*(T - Ta) on r = b)
report by_radius = diff(loss, b)
report by_conductivity = diff(loss, k)
report warming = diff(T, b)
train tolerance = 1e-8
