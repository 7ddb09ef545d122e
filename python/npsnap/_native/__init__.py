"""Builds the two native libraries, and finds the ones that fit this environment."""
