"""The file system, as an argument, so that tests can run a save on a simulated one."""

import os
from collections.abc import Callable, Sequence

from npsnap._base import timing
from npsnap._base.clock import CLOCK, Clock
from npsnap._fs import files


class FileSystem:
    """The calls of `files`, and what is built on them alone."""

    clock: Clock = CLOCK

    create = staticmethod(files.create)
    has_file = staticmethod(files.has_file)
    make_folder = staticmethod(files.make_folder)
    move = staticmethod(files.move)
    names_in = staticmethod(files.names_in)
    read = staticmethod(files.read)
    remove = staticmethod(files.remove)
    remove_folder = staticmethod(files.remove_folder)
    replace = staticmethod(files.replace)
    stamp = staticmethod(files.stamp)
    sync = staticmethod(files.sync)
    write = staticmethod(files.write)

    def for_each(self, action: Callable[..., object], calls: Sequence[tuple[str, ...]]) -> None:
        """Makes some calls whose first argument is a path; side by side, if those are remote."""
        local = not calls or files.is_local(calls[0][0])
        files.map_io(lambda call: action(*call), calls, local=local)

    def is_listed(self, path: str) -> bool:
        """Whether a file is in its folder. NFS and gcsfuse cache lookups, but not this."""
        folder, name = os.path.split(path)
        return name in self.names_in(folder)

    def read_expected(self, path: str) -> bytes | None:
        """Reads a file that ought to be there, and outwaits a cached lookup that says otherwise."""
        deadline = self.clock.now() + timing.STALE_LOOKUP
        while (data := self.read(path)) is None:
            if not self.is_listed(path) or self.clock.now() > deadline:
                break
            self.clock.sleep(timing.PART_CHECK)
        return data


FILES = FileSystem()
