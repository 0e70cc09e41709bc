"""Installed as `symnn.grammars`, so that the grammar ships with the package."""
