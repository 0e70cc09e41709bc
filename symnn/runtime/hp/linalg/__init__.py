"""Block-sparse least squares and eigenvalues."""
