# Finds the heat source q(x) in a rod, -T'' = q, from noisy temperatures. That takes two derivatives
# of the data, so q is smoothed, by as much as cross-validation chooses.
# The data are constructed: q = 40 exp(-40 (x - 0.35)^2), with Gaussian noise of 0.01.
domain x in [0, 1]
unknown T(x), q(x)

-T'' = q
T = 0 on boundary
data "find_source_constructed.csv"

exact q = 40*exp(-40*(x - 0.35)^2)
report power = integral(q)
