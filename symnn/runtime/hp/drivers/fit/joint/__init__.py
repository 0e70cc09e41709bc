"""Fits of several experiments, and of laws.

Each experiment has tiles of its own, and is solved with the shared numbers and laws held. An outer Gauss-Newton
iteration moves those, with the slopes of the misses that each experiment's factor gives. This is the parameter cascade
of Ramsay, Hooker, Campbell and Cao, J. R. Stat. Soc. B 69 (2007), and its cost grows linearly with the experiments.
"""
