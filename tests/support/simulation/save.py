"""One simulated snapshot, with its callers and readers, and what must hold of it."""

from unittest import mock

import tensorflow as tf

from npsnap._base import errors
from npsnap._commit.caller import Caller
from npsnap._commit.committer import remove_leftovers
from npsnap._format.commit_log import LogReader
from npsnap._format.plan import ENDS_PART, Choices, Plan, read_plan
from npsnap._format.snapshot import is_finished
from simulation.cluster import CHUNK, Cluster, Writers
from simulation.disk import Disk, Faults, Mount
from simulation.world import SECOND, Process, World

ROOT = "/data/snapshot"


class Script(Process):
    """A process that calls `distributed_save(..., resume=True).wait()`."""

    def __init__(self, save, faults):
        super().__init__(save.world)
        self._save, self._fs = save, Mount(save.disk, self, faults)
        self._writers = Writers(save.cluster, self)
        self.caller = self.error = self.ended_at = None
        self.has_succeeded = False
        self.start(self._run)

    def _begin(self):
        plan = read_plan(ROOT, self._fs)
        if plan and is_finished(ROOT, self._fs):
            return remove_leftovers(ROOT, self._fs)
        contents, new = {"tfsnap/pipeline": b"pipeline"}, plan is None
        plan = plan or self._save.new_plan()
        return Caller(ROOT, plan, contents, self._writers, new=new, joins=True, fs=self._fs)

    def _run(self):
        try:
            try:
                self.caller = self._begin()
            except tf.errors.AlreadyExistsError:
                self.caller = self._begin()
            self.error = self.caller and self.caller.run()
            self.has_succeeded = not self.error
        except OSError as error:
            self.error = errors.from_os(error, "")
        finally:
            self.is_dead, self.ended_at = True, self.world.now
            self._writers.stop_all()


class Follower(Process):
    """Reads the log as it grows, and compares each chunk with the pipeline."""

    def __init__(self, save, faults):
        super().__init__(save.world)
        self._sizes, self._fs = save.cluster.sizes, Mount(save.disk, self, faults)
        self.chunks = []
        self.start(self._run)

    def _run(self):
        while (plan := read_plan(ROOT, self._fs)) is None:
            self.sleep(SECOND)
        log, waiting, part, position = LogReader(ROOT, plan, self._fs), {}, 0, 0
        while part < len(self._sizes):
            self.sleep(SECOND)
            for commit in log.read_on():
                waiting.setdefault(commit.part, []).append(commit)
            while waiting.get(part):
                commit = waiting[part].pop(0)
                if commit.elements:
                    expected = CHUNK.pack(part, position, position + commit.elements)
                    assert self._fs.read(f"{ROOT}/chunks/{commit.name}") == expected
                    self.chunks.append(commit)
                position += commit.elements
                if commit.flags & ENDS_PART:
                    assert part >= len(self._sizes) or position == self._sizes[part]
                    part, position = part + 1, 0


class Save:
    """Use it in a `with`. The plan has `spare_parts` that lie beyond the end of the source."""

    def __init__(self, seed, sizes, *, is_bucket=False, chunk_chance=0.3, spare_parts=0):
        self.world = World(seed)
        self.disk = Disk(self.world, is_bucket=is_bucket)
        self.disk.make_folder("/data")
        self.disk.sync("")
        self.cluster = Cluster(self.world, self.disk, sizes, chunk_chance=chunk_chance)
        self._parts = len(sizes) + spare_parts
        self.scripts, self.followers = [], []

    def __enter__(self):
        self._seeded = mock.patch("secrets.randbits", self.world.rng.getrandbits)
        self._seeded.start()
        return self

    def __exit__(self, *_):
        self._seeded.stop()
        for process in self.scripts + self.followers:
            process.unwind()

    def new_plan(self):
        choices = Choices(0, 1, 1, None, 1, self._parts)
        elements = sum(self.cluster.sizes)
        return Plan(self.world.rng.randbytes(16), "", 1, choices, "", elements, {}, {}, "")

    def add_script(self, faults=None):
        self.scripts.append(Script(self, faults or Faults()))
        return self.scripts[-1]

    def add_follower(self, faults=None):
        self.followers.append(Follower(self, faults or Faults()))

    def lose_power(self):
        """The disk's machine goes down, and all who have it mounted go with it."""
        for process in self.scripts + self.followers:
            process.kill()
        for job in list(self.cluster.jobs):
            self.cluster.stop(job)
        self.disk.lose_power()
        self.followers.append(Follower(self, Faults()))

    def run(self, seconds):
        """Until no script is left, for at most that long."""
        until = self.world.now + seconds * SECOND
        self.world.run(until, lambda: all(script.is_dead for script in self.scripts))

    def check_finished(self):
        """The snapshot equals the pipeline, and each follower has seen a beginning of it."""
        get = self.disk.get
        assert get(f"{ROOT}/DONE") and not get(f"{ROOT}/ERROR")
        plan = read_plan(ROOT, Mount(self.disk, Process(self.world), Faults()))
        assert get(f"{ROOT}/tfsnap/manifest"), "a finished snapshot has no manifest"
        chunks = plan.decode_commits(get(f"{ROOT}/tfsnap/manifest").data, b"MF", "manifest")
        assert sorted(self.disk.folders[f"{ROOT}/chunks"]) == sorted(c.name for c in chunks)
        elements = []
        for chunk in chunks:
            data = get(f"{ROOT}/chunks/{chunk.name}").data
            assert get(f"{ROOT}/tfsnap/index/{chunk.name}").data == data
            part, first, end = CHUNK.unpack(data)
            elements += [(part, n) for n in range(first, end)]
        sizes = self.cluster.sizes
        assert elements == [(part, n) for part, size in enumerate(sizes) for n in range(size)]
        for follower in self.followers:
            assert follower.is_dead or follower.chunks == chunks[: len(follower.chunks)]
