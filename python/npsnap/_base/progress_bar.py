"""Shows how far a save or a check has got, on standard error."""

import sys

from tqdm import tqdm

_COUNTS = "{n:,} elements{postfix}, {rate_noinv_fmt}"
_WITH_BAR = "{percentage:3.0f}%|{bar}| " + _COUNTS + ", {remaining} left"


def size_text(size: float) -> str:
    return str(tqdm.format_sizeof(size, "B"))


class ProgressBar:
    """A tqdm bar that appears with its first update."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None

    def update(self, fraction: float | None, elements: int, size: int, note: str = "") -> None:
        # The share that is done is known more often than the number of elements to come.
        total = elements / fraction if fraction and elements else None
        layout = _WITH_BAR if total else _COUNTS
        postfix = ", ".join(filter(None, [size_text(size), note]))
        if self._bar is None:
            self._bar = tqdm(
                total=total,
                initial=elements,  # What an earlier run has done does not count towards the rate.
                bar_format=layout,
                postfix=postfix,
                unit="",
                miniters=0,
                smoothing=0,
                mininterval=0.1 if sys.stderr.isatty() else 5,
            )
        self._bar.total, self._bar.bar_format, self._bar.postfix = total, layout, postfix
        self._bar.update(elements - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
