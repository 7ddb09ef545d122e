"""`save`, and the datasets that it takes."""
