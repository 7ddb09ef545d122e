"""Takes and restores what the other callbacks of a `fit` remember."""

import collections
import numbers
import reprlib
from collections.abc import Sequence
from typing import Any

import keras
from absl import logging

from npsnap._fs import files
from tfsnap._keras.fit import choose_direction, skip_saved_steps

_of = keras.callbacks
_ORBAX = getattr(_of, "OrbaxCheckpoint", ())
_BATCH_COUNTS = "_batches_seen_since_last_saving _last_batch_seen"
# What each of Keras's callbacks remembers. Some versions lack some classes and some attributes.
_ATTRIBUTES_BY_NAME = {
    "BackupAndRestore": f"_current_epoch {_BATCH_COUNTS}",
    "CSVLogger": "keys",
    "EarlyStopping": "wait stopped_epoch best best_weights best_epoch",
    "History": "history epoch",
    "LambdaCallback": "",
    "LearningRateScheduler": "",
    "ModelCheckpoint": f"best {_BATCH_COUNTS}",
    "OrbaxCheckpoint": f"best _total_batches_seen {_BATCH_COUNTS}",
    "ProgbarLogger": "",  # It draws each epoch's bar anew.
    "ReduceLROnPlateau": "best wait cooldown_counter",
    "RemoteMonitor": "",
    "SwapEMAWeights": "_ema_weights_in_model",
    "TensorBoard": "_global_train_batch _global_test_batch",
    "TerminateOnNaN": "",
}
_ATTRIBUTES = {
    getattr(_of, name): names for name, names in _ATTRIBUTES_BY_NAME.items() if hasattr(_of, name)
}
_brief = reprlib.Repr()
_brief.maxother = _brief.maxdict = 200


def _attributes(callback: Any) -> list[str]:
    known = (names.split() for kind, names in _ATTRIBUTES.items() if isinstance(callback, kind))
    return [name for names in known for name in names if hasattr(callback, name)]


def _outline(callback: Any) -> dict[str, Any]:
    """Enough of a callback's attributes to see that it counts or collects something."""
    plain = (list, dict, set, collections.deque, numbers.Number)
    return {
        name: (_brief.repr(value), len(value) if isinstance(value, plain[:-1]) else 0)
        for name, value in vars(callback).items()
        if isinstance(value, plain) or hasattr(value, "__array__")
    }


def _restore_log(logger: Any, text: bytes) -> None:
    """Beginning to train has emptied the file, or left the lines of epochs that are done again."""
    logger.on_train_end()
    files.replace(files.as_path(logger.filename), text)
    appends, logger.append = logger.append, True
    logger.on_train_begin()
    logger.append = appends


class CallbackStates:
    """A callback is known by its class's name, and by how many of that name come before it."""

    def __init__(self, callbacks: Sequence[keras.callbacks.Callback]):
        seen: collections.Counter[str] = collections.Counter()
        self._callbacks = {}
        for callback in callbacks:
            name = type(callback).__name__
            self._callbacks[name, seen[name]] = callback
            seen[name] += 1
        self._at_first = {
            key: _outline(callback)
            for key, callback in self._callbacks.items()
            if not hasattr(callback, "state_dict") and type(callback) not in _ATTRIBUTES
        }

    def _left_out(self, key: tuple[str, int]) -> list[str]:
        callback = self._callbacks[key]
        now = _outline(callback) if key in self._at_first else {}
        changed = (name for name in now if now[name] != self._at_first[key].get(name))
        return sorted({*changed} - {*_attributes(callback), "_current_epoch"})

    def take(self) -> dict[tuple[str, int], dict[str, Any]]:
        states: dict[tuple[str, int], dict[str, Any]] = {}
        for key, callback in self._callbacks.items():
            if isinstance(callback, _ORBAX):
                # A restored `best` is never saved again, so its model must be on the disk by now.
                callback.wait_until_finished()
            attributes = {name: getattr(callback, name) for name in _attributes(callback)}
            states[key] = {"attributes": attributes, "left_out": self._left_out(key)}
            if hasattr(callback, "state_dict"):
                states[key]["own"] = callback.state_dict()
            if isinstance(callback, _of.CSVLogger):
                states[key]["log"] = files.read(files.as_path(callback.filename)) or b""
        return states

    def restore(self, states: dict[tuple[str, int], dict[str, Any]]) -> None:
        for key in self._callbacks.keys() & states.keys():
            callback, state = self._callbacks[key], states[key]
            if "log" in state:  # First, since it makes the logger forget its columns.
                _restore_log(callback, state["log"])
            if state["attributes"].get("best") is not None:
                choose_direction(callback)
            for name, value in state["attributes"].items():
                setattr(callback, name, value)
            if "own" in state:
                callback.load_state_dict(state["own"])

    def expect_repeats(self) -> None:
        """The steps since the backup are about to be taken a second time."""
        for callback in self._callbacks.values():
            if isinstance(callback, _ORBAX):
                skip_saved_steps(callback)

    def warn_of_lost(self, states: dict[tuple[str, int], dict[str, Any]]) -> None:
        for key, callback in self._callbacks.items():
            if key not in states and (hasattr(callback, "state_dict") or _attributes(callback)):
                logging.warning("tfsnap: the backup has nothing of %s, which starts anew.", key[0])
            elif lost := states.get(key, {}).get("left_out"):
                logging.warning(
                    "tfsnap: the callback %s had changed its %s, which the backup does not have. "
                    "If that matters, give it the methods state_dict and load_state_dict.",
                    key[0],
                    " and ".join(lost),
                )
