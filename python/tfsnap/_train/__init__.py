"""Input for a tf.distribute strategy."""
