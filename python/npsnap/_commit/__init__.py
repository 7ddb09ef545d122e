"""Starts a save, and commits what its writers stage. Any kind of pipeline can use it."""
