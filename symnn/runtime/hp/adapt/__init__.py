"""Error estimation, marking and refinement."""
