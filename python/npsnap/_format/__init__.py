"""The small files that describe a snapshot; docs/format.md draws them."""
