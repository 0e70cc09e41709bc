# Where to build a treatment plant, from raw values. The table is constructed, and the sites are imaginary.
# Each value becomes a membership r in [0, 1], and each node weighs its distances from the worst and from the best:
#     bad = |w r|_p,   good = |w (1 - r)|_p,   score = bad^2 / (bad^2 + good^2)
alternatives from "site_selection_constructed.csv"

cost "land price" in [0, 600]    # thousands; fixed bounds, so that a new site rescales nothing
cost "pipe length"               # km; scaled between the longest and the shortest here
benefit capacity in [30, 70]     # thousand cubic metres a day
ideal "soil pH" in [6.5, 7.5]
cost "flood risk" in [0, 30]     # per cent in fifty years
cost "homes nearby"

param thrift = 4                 # try --set thrift=8

fuzzy money = {"land price": 3, "pipe length": 2}
fuzzy engineering = {capacity: 3, "soil pH": 1}
fuzzy impact = {"flood risk": 1, "homes nearby": 1} with distance = 2
fuzzy overall = {money: thrift, engineering: 3, impact: 3}
