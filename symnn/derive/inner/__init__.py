"""Deltas, conditions inside the domain, and unknowns in regions. Only files that use one import this."""
