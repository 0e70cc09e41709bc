"""Weak forms, energies and Euler-Lagrange equations."""
