# Schroedinger's equation, -psi'' + V psi = E psi, in the Poeschl-Teller well V = -n (n + 1) sech(x)^2.
# On the whole line it binds n states, with E = -n^2, ..., -4, -1.
domain x in [-15, 15]
unknown psi(x)
eigenvalue E lowest 4
param n = 4

-psi'' - n*(n + 1)*sech(x)^2*psi = E*psi
psi = 0 on boundary

train tolerance = 1e-8
