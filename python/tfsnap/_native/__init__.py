"""Builds and loads the op library."""
