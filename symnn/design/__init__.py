"""Chooses a file's `design` parameters, by solving its problem for one set of values after another.

`search` samples the ranges and descends from the best samples. `newton` sharpens each point that it finds, and gives
its uncertainty. `choose` compares them, and says what was found.
"""
