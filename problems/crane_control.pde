# A trolley moves a hanging load 2 m in 4 s and leaves it at rest, with the least squared acceleration.
# The motor gives at most 0.6 m/s^2. The angle follows the full pendulum equation.
time t in [0, 4]
unknown s(t), angle(t)
control a(t) in [-0.6, 0.6]
param g = 9.81, l = 1

s'' = a
l*angle'' + g*sin(angle) + a*cos(angle) = 0
(s(0), s'(0), angle(0), angle'(0)) = 0
(s(4), s'(4), angle(4), angle'(4)) = (2, 0, 0, 0)

minimize integral(a^2, t, 0, 4)
report swing = maximum(abs(angle))
