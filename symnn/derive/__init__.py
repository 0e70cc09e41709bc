"""Pure functions from a problem to the terms that the solver needs."""
