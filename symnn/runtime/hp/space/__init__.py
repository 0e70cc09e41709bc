"""The mesh, the basis on each cell, and the function space that they span."""
