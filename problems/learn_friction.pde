# A mass on a spring, x'' + F(x') + k*x = 0, whose friction law F and stiffness k are learnt from one swing.
# The data are constructed with F(v) = 0.4*tanh(2*v), k = 4 and noise of 0.002.
time t in [0, 8]
unknown x(t), k
law F(v) in [-3, 3]

x'' + F(x') + k*x = 0
x(0) = 1.5
x'(0) = 0
F(0) = 0
data "learn_friction_constructed.csv"

report sliding = F(1.5)
