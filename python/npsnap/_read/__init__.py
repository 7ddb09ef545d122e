"""Reading: `load`, its dataset, and iterators that resume."""
