# Recover all three terms of 1.2 x^3.7 - 3.1 x^1.5 - x from 20 values on [0.5, 5].
domain x in [0.5, 5]
unknown u(x)

u = 1.2*x^3.7 - 3.1*x^1.5 - x

network muntz(3)
train points = 20
