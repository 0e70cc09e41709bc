"""Symbolic algebra that always ends."""
