"""Gives a value to each expression of a file."""
