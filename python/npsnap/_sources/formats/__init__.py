"""The kinds of file that `from_files` reads. All but JSON Lines are tables, and need pyarrow."""
