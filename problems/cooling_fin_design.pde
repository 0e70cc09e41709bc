# The lightest straight aluminium fin that sheds 150 W per metre of width, with an insulated tip.
# Classically the best fin has m*L = 1.4192, where m^2 = 2*h/(k*d).
design L in [0.01, 0.2], d in [0.0002, 0.005]
param k = 200, h = 25, excess = 60
domain x in [0, L]
unknown T(x)

k*d*T'' = 2*h*T
T(0) = excess
T'(L) = 0

report shed = -k*d*T'(0)
report mL = L*sqrt(2*h/(k*d))
minimize L*d
require shed >= 150
