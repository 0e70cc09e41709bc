# Love's equation, of Fredholm's second kind, for two charged coaxial disks a distance d apart:
# f(x) - (1/pi) * integral of d f(s)/(d^2 + (x - s)^2) = 1. It needs no boundary condition.
domain x in [-1, 1]
unknown f(x)
param d = 1

f - integral(d*f(s)/(d^2 + (x - s)^2), s, -1, 1)/pi = 1

report capacitance = integral(f)/2   # 1 for disks far apart
train tolerance = 1e-9
