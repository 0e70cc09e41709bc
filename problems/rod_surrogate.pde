# A heated rod with a conductivity that rises with temperature, for all values of six parameters in one solve.
param k in [0.8, 1.2], slope in [0, 0.5], loss in [1, 2], power in [0, 1], film in [0.5, 1], base in [0.8, 1.2]
domain x in [0, 1]
unknown u(x)

-diff(k*(1 + slope*u)*u', x) + loss*u^3 = power*sin(pi*x)
u(0) = base
k*(1 + slope*u(1))*u'(1) + film*u(1) = 0

report tip = u(1)
