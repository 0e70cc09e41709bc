"""Where a problem is not smooth."""
