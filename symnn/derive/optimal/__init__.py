"""The optimality system of a problem with a `control`."""
