# Conduction across a gap of gas, (k(T, p) T')' = 0, with the conductivity read from a table of two arguments.
# The flux is the integral of k over the temperatures, divided by the width. SI units, p in MPa. The table is constructed.
domain x in [0, 0.002]
unknown T(x)
param pressure = 3.5
let k(T, p) = table("gas_gap_constructed.csv")

diff(k(T, pressure)*T', x) = 0
T(0) = 880
T(0.002) = 320

report flux = -k(T, pressure)*T' at x = 0
