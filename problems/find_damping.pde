# Finds the damping c and stiffness k of a pendulum, theta'' + c theta' + k sin(theta) = 0, from its angle.
# The data are constructed: c = 0.35 and k = 6, with Gaussian noise of 0.03.
time t in [0, 6]
unknown theta(t), c, k

theta'' + c*theta' + k*sin(theta) = 0
theta(0) = 2
theta'(0) = 0
data "find_damping_constructed.csv"
