# An aluminium sink with six pins takes 3 W through its base. In mm and W, and in kelvin above the air.
param k = 0.2, h = 5e-5, power = 3, height = 15
shape pin = extrude(disk((5, 5), 2), 3, 3 + height)
shape row = union(translate(pin, (10*i, 0, 0)), i, 0, 2)
domain x, y, z in box((0, 0, 0), (30, 20, 3)) + row + mirror(row, (0, 1, 0), (0, 10, 0))
unknown T(x, y, z)

div(k*grad(T)) = 0
k*dn(T) = power/600 on z = 0
-k*dn(T) = h*T on boundary and not z = 0

report resistance = integral(T on z = 0)/600/power
report shed = integral(h*T on boundary and not z = 0)
train tolerance = 1e-3
