"""Refuses problems that cannot have one solution."""
