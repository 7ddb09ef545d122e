"""What feeds PyTorch and the trainers that are built on it. Only this imports those."""
