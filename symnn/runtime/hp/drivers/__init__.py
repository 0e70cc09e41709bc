"""One driver for each kind of problem."""
