"""The `tfsnap` command."""
