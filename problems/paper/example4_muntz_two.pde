# Recover both terms of (sqrt(3) + 1) x^-2 - 0.8 x^sqrt(2) from 20 values on [1, 2].
domain x in [1, 2]
unknown u(x)

u = (sqrt(3) + 1)*x^(-2) - 0.8*x^sqrt(2)

network muntz(2)
train points = 20
