"""Shapes, and the point sets that tests select."""
