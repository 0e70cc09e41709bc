"""The part of `model.py` that trains any torch module: its points, its jets by autograd, and its loss."""
