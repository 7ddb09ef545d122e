"""Records which Python functions have made a snapshot's rows."""

import json

from npsnap._format import envelope

FILE = "tfsnap/code"
MIXED = ["mixed"]  # For rows from several versions of the functions. It matches none of them.


def encode(code: list[str]) -> bytes:
    return envelope.wrap(b"CD", json.dumps(code).encode())


def differs(root: str, code: list[str]) -> bool:
    """Goes by the last hash that both have, since earlier releases have stored only the first."""
    data = envelope.read(f"{root}/{FILE}", b"CD") if code else None
    if data is None:
        return False
    stored = json.loads(data)
    pairs = (
        [*zip(old.split(), new.split(), strict=False)][-1]
        for old, new in zip(stored, code, strict=False)
    )
    return len(stored) != len(code) or any(old != new for old, new in pairs)
