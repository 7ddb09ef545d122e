"""Reads files as the helpers of `from_files` do, and gives a dataset's elements as plain values."""

import tensorflow as tf

from npsnap._sources.failures import UnfitError
from npsnap._sources.listing.file_list import list_files
from npsnap._sources.records import Records


def numbered(path, columns=None):
    """Each record or error, after the name that a message would give it. It needs no process."""
    inputs = Records(list_files(path, columns), columns, None)
    for portion in range(inputs.portions):
        for number, raw in inputs.read(portion):
            try:
                value = inputs.value(raw)
            except UnfitError as error:
                value = error
            yield f"{inputs.kind(portion)}{number}", value


def read_here(path, columns=None):
    return [value for _, value in numbered(path, columns)]


def as_lists(dataset):
    def as_list(value):
        if isinstance(value, tf.RaggedTensor):
            return value.to_list()
        return array if isinstance(array := value.numpy(), bytes) else array.tolist()

    return [tf.nest.map_structure(as_list, element) for element in dataset]
