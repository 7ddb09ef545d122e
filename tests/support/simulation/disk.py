"""A shared file system that is slow, fails, caches lookups and loses what was not synced."""

import dataclasses
import errno

from npsnap._fs.file_system import FileSystem
from simulation.world import SECOND

FOLDER = object()


@dataclasses.dataclass
class File:
    data: bytes
    is_synced: bool


def split(path):
    folder, _, name = path.rpartition("/")
    return folder, name


class Disk:
    """A bucket has no folders, moves a file in two steps, and keeps whatever it has accepted."""

    def __init__(self, world, *, is_bucket):
        self.world, self.is_bucket = world, is_bucket
        self.folders, self._durable = {"": {}}, {"": {}}

    def get(self, path):
        folder, name = split(path)
        return self.folders.get(folder, {}).get(name)

    def put(self, path, entry):
        folder, name = split(path)
        if self.is_bucket and folder not in self.folders:
            self.make_folder(folder)
        if folder not in self.folders:
            raise FileNotFoundError(errno.ENOENT, "No such folder", path)
        self.folders[folder][name] = entry

    def pop(self, path):
        folder, name = split(path)
        return self.folders.get(folder, {}).pop(name, None)

    def make_folder(self, path):
        if path not in self.folders:
            self.make_folder(split(path)[0])
            self.put(path, FOLDER)
            self.folders[path] = {}
            self._durable.pop(path, None)

    def remove_folder(self, path):
        for name, entry in self.folders.pop(path, {}).items():
            if entry is FOLDER:
                self.remove_folder(f"{path}/{name}")
        self.pop(path)

    def sync(self, folder):
        self._durable[folder] = dict(self.folders.get(folder, {}))

    def lose_power(self):
        """Each change to a folder since its last sync survives or not, by chance."""
        if self.is_bucket:
            return
        rng, before, self.folders = self.world.rng, self.folders, {}

        def recover(path):
            old, new = self._durable.get(path, {}), before.get(path, {})
            entries = self.folders[path] = {}
            for name in {**old, **new}:
                entry = rng.choice([old, new]).get(name)
                if entry is FOLDER:
                    recover(f"{path}/{name}")
                elif entry and not entry.is_synced:
                    entry = File(entry.data[: rng.randrange(len(entry.data) + 1)], True)
                if entry:
                    entries[name] = entry

        recover("")
        self._durable = {path: dict(entries) for path, entries in self.folders.items()}


@dataclasses.dataclass
class Faults:
    """The chances are for each call."""

    seconds: float = 0  # That each call takes.
    stale_for: float = 0  # The seconds for which a host remembers that a file was missing.
    delay: float = 0
    pause: float = 0  # Of the whole process, for longer than its lease lasts.
    kill: float = 0
    error: float = 0
    tears: bool = False  # Whether a kill can leave half of a new log file.


class Mount(FileSystem):
    """The disk as one process sees it. Its calls promise what those of `files` do, and no more."""

    def __init__(self, disk, process, faults):
        self._disk, self.clock, self._faults = disk, process, faults
        self._missing_until, self._is_side_by_side = {}, False

    def _step(self):
        process, faults, world = self.clock, self._faults, self._disk.world
        process.check_alive()
        if faults.seconds and not self._is_side_by_side:
            process.sleep(faults.seconds)
        if world.is_calm:
            return
        chance = world.rng.random()
        if (chance := chance - faults.delay) < 0:
            process.sleep(world.rng.expovariate(3) * SECOND)
        elif (chance := chance - faults.pause) < 0:
            process.paused_until = world.now + world.rng.uniform(9, 25) * SECOND
            process.sleep(0)
        elif (chance := chance - faults.kill) < 0:
            process.kill()
            process.check_alive()
        elif chance < faults.error:
            raise OSError(errno.EIO, "Input/output error")

    def _look_up(self, path):
        self._step()
        now = self._disk.world.now
        if self._missing_until.get(path, 0) > now:
            return None
        entry = self._disk.get(path)
        if entry is None and self._faults.stale_for:
            self._missing_until[path] = now + self._faults.stale_for * self._disk.world.rng.random()
        return entry

    def _put(self, path, entry):
        self._missing_until.pop(path, None)
        self._disk.put(path, entry)

    def read(self, path):
        file = self._look_up(path)
        return file and file.data

    def has_file(self, path):
        return self._look_up(path) is not None

    def stamp(self, path):
        file = self._look_up(path)
        return file and [len(file.data), 0]

    def names_in(self, folder):
        self._step()
        return list(self._disk.folders.get(folder, ()))

    def make_folder(self, path):
        self._step()
        self._disk.make_folder(path)

    def sync(self, path):
        if not self._disk.is_bucket:
            self._step()
            self._disk.sync(path)

    def write(self, path, data, *, durable=True):
        self._step()
        self._put(path, File(data, durable))

    def replace(self, path, data):
        self.write(path, data)

    def create(self, path, data):
        self._step()
        self._missing_until.pop(path, None)
        if found := self._disk.get(path):
            return found.data == data
        world = self._disk.world
        if (
            self._faults.tears
            and not world.is_calm
            and "/log/" in path
            and world.rng.random() < 0.1
        ):
            self._put(path, File(data[: len(data) // 2], True))
            self.clock.kill()
            self.clock.check_alive()
        self._put(path, File(data, True))
        self._step()
        self._disk.sync(split(path)[0])
        return True

    def move(self, source, target):
        self._step()
        if (file := self._disk.get(source)) is None:
            raise FileNotFoundError(errno.ENOENT, "No such file", source)
        self._put(target, file)
        if self._disk.is_bucket:
            self._step()
        self._disk.pop(source)

    def remove(self, path):
        self._step()
        self._disk.pop(path)

    def remove_folder(self, path):
        try:
            self._step()
        except OSError:
            return
        self._disk.remove_folder(path)

    def for_each(self, action, calls):
        """A bucket's calls run on 32 threads."""
        for number, call in enumerate(calls):
            self._is_side_by_side = self._disk.is_bucket and number % 32 > 0
            try:
                action(*call)
            finally:
                self._is_side_by_side = False
