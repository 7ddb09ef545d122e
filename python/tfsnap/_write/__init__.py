"""Saving: the planner, the coordinator and the tf.data service."""
