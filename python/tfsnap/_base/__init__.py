"""Specs, seeds and signals, and every call of TensorFlow's private API."""
