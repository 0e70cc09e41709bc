# Volterra's population model: kappa u' = u - u^2 - u * (the integral of u so far).
# The population grows, then dies of its own waste. Its peak is 1 + kappa log(kappa/(1 + kappa - u(0))).
time t in [0, 5]
unknown u(t)
param kappa = 0.2

kappa*u' = u - u^2 - u*integral(u(s), s, 0, t)
u(0) = 0.05

report peak = maximum(u)
train tolerance = 1e-8
