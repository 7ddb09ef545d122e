"""Errors, argument checks, types and timings."""
