# Four water-resources schemes, after Guo and Chen's "BP algorithm of Hessian matrix based on fuzzy optimization model".
# Each node scores  u = I^2 / (I^2 + (1 - I)^2),  where I is the weighted mean of its inputs.
#
# The tree, the weights and the targets are the paper's. Its input table is lost, so this one is CONSTRUCTED:
# R2 to R5 are made up; R1 and R6 are fitted to give the paper's scores and to keep its targets within reach.
# It says nothing about any real place.
alternatives from "water_planning_constructed.csv"
membership R1, R2, R3, R4, R5, R6

fuzzy water = {R1: 0.50, R2: 0.35, R3: 0.15}  # supply over need; two shares of industry's water
fuzzy economy = {R4: 0.75, R5: 0.25}          # two shares of industry's output
fuzzy environment = {R6: 1}
fuzzy overall = {water: 0.4, economy: 0.3, environment: 0.3}

# The stated weights put scheme 2 first. The paper swaps the two best scores and asks which weights give that.
target overall = {scheme1: 0.6342, scheme2: 0.5867, scheme3: 0.4326, scheme4: 0.5194}
