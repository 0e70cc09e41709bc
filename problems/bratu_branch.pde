# Thermal ignition of a slab (Bratu's problem):  -u'' = lam*exp(u).
# Below the fold at lam = 3.513830719 there are two steady states, and above it there is none.
domain x in [0, 1]
unknown u(x)
param lam = 1
follow lam in [0, 4]

-u'' = lam*exp(u)
u = 0 on boundary

report peak = u(0.5)
