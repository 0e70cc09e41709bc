# Fit |x| on [-1, 1]: a kink at 0.
domain x in [-1, 1]
unknown u(x)

u = abs(x)

network sigmoid(8) + relu(8)
train points = 64
