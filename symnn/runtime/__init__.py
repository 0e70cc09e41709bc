"""Trains a generated program. Imports torch, and never sympy or lark."""
