# A second-order reaction, c' = -k*c^2, run four times at different temperatures and starting concentrations.
# The runs share Arrhenius's constants. The data are constructed with k320 = 0.002, E = 55 kJ/mol and noise of 0.005.
time t in [0, 600]
param T = 320, c0 = 1
unknown c(t), k320, E
let k = k320*exp(-1000*E/8.314*(1/T - 1/320))

c' = -k*c^2
c(0) = c0
data "batch_kinetics_constructed.csv" by T, c0

report half_life = 1/(k*c0)
