# A chain of given length hangs between two posts: a y'' = sqrt(1 + y'^2). The length is an integral
# constraint, which fixes the number a. The curve is a catenary, with 2 a sinh(1/a) = length.
domain x in [-1, 1]
unknown y(x), a
param length = 3

a*y'' = sqrt(1 + y'^2)
y = 0 on boundary
integral(sqrt(1 + y'^2)) = length

guess y = x^2 - 1
guess a = 1
report sag = -y(0)
train tolerance = 1e-9
