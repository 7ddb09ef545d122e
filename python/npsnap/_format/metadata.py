"""The JSON value that a user stores with a snapshot."""

import json
from collections.abc import Mapping
from typing import Any

from npsnap._format import envelope

FILE = "tfsnap/metadata"


def _check_keys(value: Any) -> None:
    if isinstance(value, Mapping):
        if keys := [key for key in value if not isinstance(key, str)]:
            raise TypeError(f"the key {keys[0]!r} would come back as a string. Make it one")
        value = list(value.values())
    for item in value if isinstance(value, list | tuple) else ():
        _check_keys(item)


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"it has a {type(value).__name__}. Use dicts, lists, strings and numbers")
    return value.tolist()


def encode(metadata: Any) -> bytes:
    try:
        text = json.dumps(metadata, default=_from_numpy, allow_nan=False)
        _check_keys(metadata)
    except (TypeError, ValueError) as error:
        raise type(error)(f"`metadata` must be a JSON value, and {error}.") from None
    return envelope.wrap(b"MD", text.encode())


def read_metadata(root: str) -> Any:
    return json.loads(envelope.read(f"{root}/{FILE}", b"MD") or b"null")
