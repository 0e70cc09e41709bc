"""The tables, plots and derivation of a decision."""
