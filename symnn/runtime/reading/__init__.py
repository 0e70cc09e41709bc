"""Reads numbers off a trained network, each with its uncertainty."""
