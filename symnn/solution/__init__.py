"""What a solve returns, for each kind of problem."""
