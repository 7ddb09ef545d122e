"""Opens snapshots for `load`, and says what they have."""
