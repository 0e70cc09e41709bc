"""The text of `model.py`."""
