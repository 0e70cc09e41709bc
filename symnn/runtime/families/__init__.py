"""Families whose members are solved one by one, or many at once: batches, surrogates and statistics."""
