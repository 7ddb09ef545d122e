"""Serves one contender: `python -m contenders MODULE CLASS`, with pickled calls on stdin."""

import importlib
import os
import pickle
import sys
import time


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # The peers print.
    kind = getattr(importlib.import_module(f"contenders.{sys.argv[1]}"), sys.argv[2])
    contender = None
    while sys.stdin.buffer.peek(1):
        method, arguments = pickle.load(sys.stdin.buffer)
        start, result = time.perf_counter(), None
        if method == "begin":
            contender = kind(*arguments)
        else:
            result = getattr(contender, method)(*arguments)
        pickle.dump((time.perf_counter() - start, result), replies)


if __name__ == "__main__":
    main()
