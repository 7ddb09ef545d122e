"""Loads the op library."""
