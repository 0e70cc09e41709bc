"""What a Python caller hands over in place of files and formulas: columns, arrays and torch functions."""
