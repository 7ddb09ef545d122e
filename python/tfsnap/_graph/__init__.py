"""Examines and edits the graph of any tf.data pipeline."""
