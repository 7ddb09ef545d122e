"""Runs users' Python in helper processes, and reads the files that are its inputs."""
