"""Compares a map's batched form with its single calls."""

import numpy as np
import tensorflow as tf


def outcomes(dataset):
    """Each element's tensors, or None for an error."""
    iterator, found = iter(dataset), []
    while True:
        try:
            found.append(
                [t.numpy() for t in tf.nest.flatten(next(iterator), expand_composites=True)]
            )
        except StopIteration:
            return found
        except tf.errors.InvalidArgumentError:
            found.append(None)


def assert_same(ours, theirs, tolerance=0.0):
    assert ours.element_spec == theirs.element_spec
    for mine, other in zip(outcomes(ours), outcomes(theirs), strict=True):
        assert (mine is None) == (other is None)
        for a, b in zip(mine or (), other or (), strict=True):
            assert np.shape(a) == np.shape(b)
            if tolerance and np.asarray(a).dtype.kind == "f":
                np.testing.assert_allclose(a, b, tolerance, tolerance)
            else:
                np.testing.assert_array_equal(a, b)


def how(dataset):
    """The line of the first map. The reader would hide a batched form that always fails."""
    text = dataset.explain(batches=1000)
    assert "redo" not in text, text
    return next(line for line in text.splitlines() if line.startswith("map("))


def row_by_row(dataset, function, monkeypatch):
    """The map with no batched form."""
    mapped = dataset.map(function)
    monkeypatch.setattr(mapped._plan.function, "batched", lambda *_: "a test says so")
    return mapped
