"""Solves the optimality system of a `control`, and checks that what it finds is an optimum."""
