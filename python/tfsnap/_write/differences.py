"""Says in what a pipeline differs from the one that a save was begun with."""

import json
import re

from npsnap._format import envelope
from tfsnap._graph.fingerprint import StepHashes

FILE = "tfsnap/steps"

_ARGUMENTS = {
    "seed2": "seed",
    "components": "data",
    "other_arguments": "captured values",
    "filenames": "file names",
    "settings": "settings or element shapes",
}
_STEPS = {
    "tensor_slice": "from_tensor_slices",
    "tensor": "from_tensors",
    "tfsnap_read": "load",
    "tfsnap_python": "from_sequence or from_files",
}
_NEW_SEEDS = (
    "If you gave no seed, pass `seed=`: after tf.random.set_seed, `shuffle`, `list_files` and "
    "`sample_from_datasets` draw a new one each time that they are built, as "
    "`image_dataset_from_directory` always does"
)


def encode(steps: list[StepHashes]) -> bytes:
    return envelope.wrap(b"ST", json.dumps(steps).encode())


def _name(op: str) -> str:
    words = re.sub(r"^(Experimental|Parallel|Legacy)+|Dataset(V\d+)?$", "", op)
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", words).lower()
    return _STEPS.get(name, name)


def describe(root: str, steps: list[StepHashes]) -> str:
    """The text completes "Cannot resume, because"."""
    general, names = "it was begun with another pipeline", [_name(op) for op, _ in steps]
    stored = envelope.read(f"{root}/{FILE}", b"ST")
    if stored is None:  # The first release did not write it.
        hint = f". {_NEW_SEEDS}" if any("shuffle" in name for name in names) else ""
        return f"{general}, or other data{hint}"
    earlier = json.loads(stored)
    if (then := [_name(op) for op, _ in earlier]) != names:
        return f"{general}, which had the steps {', '.join(then)}. This one has {', '.join(names)}"
    found, has_new_seed = [], False
    for number, (name, (_, old), (_, new)) in enumerate(zip(names, earlier, steps, strict=True), 1):
        keys = [key for key in {**old, **new} if old.get(key) != new.get(key)]
        if changed := dict.fromkeys(_ARGUMENTS.get(key, key) for key in keys):
            found.append(f"step {number} (`{name}`) differs in its {' and '.join(changed)}")
            has_new_seed |= "seed" in changed
    text = "; ".join(found[:4]) or "an `interleave` differs in whether its order is fixed"
    return f"{general}: {text}" + (f". {_NEW_SEEDS}" if has_new_seed else "")
