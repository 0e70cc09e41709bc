# A steel strip in tension, with a crack from one edge. Plane stress, in mm and MPa.
param width = 20, a = 6, pull = 100, E = 210e3, nu = 0.3
shape crack = slit((0, 0), (a, 0))
domain x, y in rectangle((0, -3*width), (width, 3*width)) - crack
unknown u(x, y), v(x, y)
let U = (u, v)
let strain = (grad(U) + transpose(grad(U)))/2
let stress = E/(1 + nu)*(strain + nu/(1 - nu)*trace(strain)*identity)

div(stress) = 0
U = 0 on y = -3*width
dot(stress, normal) = (0, pull) on y = 3*width
dot(stress, normal) = 0 on crack or x = 0 or x = width

report opening = v(0, 1e-6) - v(0, -1e-6)
report area = -integral(dot(U, normal) on crack)
train tolerance = 1e-4
