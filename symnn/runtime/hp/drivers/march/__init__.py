"""Evolution problems, slab by slab."""
