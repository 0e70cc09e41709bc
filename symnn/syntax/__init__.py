"""Text to a tree of frozen nodes with source spans."""
