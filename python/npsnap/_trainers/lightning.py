"""Lightning tells a loader neither its epoch nor that it reads ahead, so the loader looks."""

from typing import Any

from npsnap._base.callers import calls_from

_FIT_LOOPS = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")


def epoch_of_running_fit() -> int | None:
    """If Lightning's `fit` is what calls."""
    loops: Any = (frame.f_locals.get("self") for frame in calls_from(*_FIT_LOOPS))
    progress = (loop.epoch_progress for loop in loops if hasattr(loop, "epoch_progress"))
    return next((int(each.current.processed) for each in progress), None)
