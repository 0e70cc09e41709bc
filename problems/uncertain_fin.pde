# A pin fin whose film coefficient and conductivity are known only roughly.
# Each member sheds sqrt(h*P*k*A)*80*tanh(m*L) watts, with m^2 = h*P/(k*A).
param h ~ lognormal(log(25), 0.3), k ~ normal(200, 10)
param L = 0.05, d = 0.005
let P = pi*d, A = pi*d^2/4
domain x in [0, L]
unknown T(x)

k*A*T'' = h*P*(T - 20)
T(0) = 100
T'(L) = 0

let heat = -k*A*T'(0)
report expected = mean(heat)
report spread = std(heat)
report guaranteed = quantile(heat, 0.05)
report hottest = quantile(T, 0.99)
