# Fit (exp(30 x) - 1)/(exp(30) - 1) on [0, 1]: smooth, but steep at x = 1.
domain x in [0, 1]
unknown u(x)

u = (exp(30*x) - 1)/(exp(30) - 1)

network sigmoid(16)
train points = 64
