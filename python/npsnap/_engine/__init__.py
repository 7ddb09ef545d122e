"""NumPy and Python as the host of a plan, and a plan as a program of the core's."""
