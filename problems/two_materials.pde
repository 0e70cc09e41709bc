# Heat flows past an elliptical copper insert in epoxy, which conducts 1,000 times less: div(k grad(T)) = 0.
# Temperature and heat flux are continuous across the insert's edge. SI units.
shape insert = ellipse((0.03, 0.02), 0.015, 0.007)
domain x in [0, 0.06], y in [0, 0.04]
unknown T(x, y)
let k = 400 if inside(insert) else 0.4

div(k*grad(T)) = 0
T = 80 on x = 0
T = 20 on x = 0.06
dn(T) = 0 on y = 0 or y = 0.04

report heat_in = integral(k*dn(T) on x = 0)
report heat_out = -integral(k*dn(T) on x = 0.06)
train tolerance = 1e-5
