"""Importing this module gives TensorFlow the s3:// file system, if it has none yet.

`load` and `distributed_save` do that themselves. Import it to use s3:// before either, as in
restoring a checkpoint or loading a SavedModel.
"""

from tfsnap._fs import schemes

__all__: list[str] = []

schemes.require("s3://")
