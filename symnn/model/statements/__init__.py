"""Reads each kind of statement."""
