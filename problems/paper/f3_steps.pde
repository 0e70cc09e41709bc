# Fit round(x) on [-1, 1]: jumps at -1/2 and 1/2.
domain x in [-1, 1]
unknown u(x)

u = round(x)

network sigmoid(8) + relu(8)
train points = 1000, sampling = grid
