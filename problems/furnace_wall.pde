# Steady conduction through a furnace wall, (k(T) T')' = 0, with the conductivity read from a table. SI units, degrees C.
# The heat flux is the integral of k from the cold face to the hot one, over the thickness. The table is constructed.
domain x in [0, 0.25]
unknown T(x)
let k(s) = table("furnace_wall_constructed.csv")

diff(k(T)*T', x) = 0
T(0) = 1100
T(0.25) = 80

report flux = -k(T)*T' at x = 0
