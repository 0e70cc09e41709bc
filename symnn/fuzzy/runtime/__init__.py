"""Ranks alternatives with a tree of fuzzy nodes, learns its weights, and tests how safe the winner is."""
