"""A decision model as its file states it."""
