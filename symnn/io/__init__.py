"""Files: CSV tables, the output folder and saved solutions."""
