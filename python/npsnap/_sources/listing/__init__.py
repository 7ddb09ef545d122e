"""Finds the files that `from_files` is given."""
