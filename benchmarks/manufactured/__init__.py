"""Seeded random problems with known answers, which test whether `converged` is true."""
