# A cooling fin, theta'' = m^2 theta, for every m from 0.5 to 8 in one solve.
# The solution takes m as an input. The efficiency is tanh(m)/m.
domain x in [0, 1]
unknown theta(x)
param m in [0.5, 8]

theta'' = m^2*theta
theta(0) = 1
theta'(1) = 0

exact theta = cosh(m*(1 - x))/cosh(m)
report efficiency = integral(theta)
train tolerance = 1e-8
