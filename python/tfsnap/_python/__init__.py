"""Runs users' Python in helper processes.

Only `sources`, `file_list` and `launch` import TensorFlow. A helper must start without it.
"""
