"""The methods of `tfsnap.Dataset`, a file for each kind. `step.py` says what a step is."""
