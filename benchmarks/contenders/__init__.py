"""The readers that peers.py compares. Each runs in a process of its own."""
