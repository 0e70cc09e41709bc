"""The records and the symbolic tools that every later stage shares."""
