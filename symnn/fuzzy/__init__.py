"""Fuzzy decision models, in the same stages as differential problems."""
