"""Derivatives by parameters: the tangent equations, with the terms that a moving domain adds."""
