"""Trial functions that meet the conditions exactly."""
