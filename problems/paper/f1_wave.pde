# Fit sin(10 x) on [-1, 1]: smooth, with three periods.
domain x in [-1, 1]
unknown u(x)

u = sin(10*x)

network sigmoid(16)
train points = 64
