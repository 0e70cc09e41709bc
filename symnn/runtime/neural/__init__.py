"""Networks that a file names, and the automatic one above four coordinates. All their weights are trained."""
