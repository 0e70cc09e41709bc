"""The weighted residuals of a problem on a function space, and their Jacobian."""
