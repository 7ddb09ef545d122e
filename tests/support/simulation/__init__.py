"""A save in simulated time: the real callers, with a model of all that is around them."""
