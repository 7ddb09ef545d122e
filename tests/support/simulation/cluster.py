"""A dispatcher and workers, which behave as kernels/write does, and can be made sick.

A chunk holds only the numbers of its part, of its first element and of the one after its last.
"""

import collections
import dataclasses
import struct

from npsnap._base import errors
from npsnap._commit import receipts
from npsnap._commit.receipts import Receipt
from npsnap._commit.writers import ChangedSources, WriterEvent
from npsnap._format.plan import COMMIT, ENDS_PART, ENDS_SOURCE
from simulation.disk import File
from simulation.world import SECOND

CHUNK = struct.Struct("<qqq")
_HEAD = struct.Struct("<QQIIqQ")
HEARTBEAT = 0.5 * SECOND


@dataclasses.dataclass(eq=False)
class Job:
    id: int
    tasks: collections.deque
    staging: str
    writers: "Writers"
    is_stopped: bool = False


@dataclasses.dataclass(eq=False)
class Attempt:
    job: Job
    part: int
    first: int  # Of its next chunk.
    seen: int = 0
    is_stuck: bool = False


class Cluster:
    """`sizes` has the elements of each part. The source ends with the last of them."""

    def __init__(self, world, disk, sizes, *, chunk_chance):
        self.world, self.disk, self.sizes, self.chunk_chance = world, disk, sizes, chunk_chance
        self.jobs, self.workers = [], []
        self.jobs_started = self.chunks_staged = 0
        self.down_until = 0.0
        self.bad_element = None  # Its part, and its number in that.

    def add_worker(self, threads):
        self.workers.append(Worker(self, len(self.workers), threads))
        return self.workers[-1]

    def restart_dispatcher(self, seconds):
        self.down_until = self.world.now + seconds
        for job in list(self.jobs):
            self.stop(job)
            if self.world.rng.random() < 0.5:
                job.writers.post(job.id, None)

    def stop(self, job):
        job.is_stopped = True
        if job in self.jobs:
            self.jobs.remove(job)


class Worker:
    def __init__(self, cluster, number, threads):
        self._cluster, self._number, self._threads = cluster, number, threads
        self._world, self._rng = cluster.world, cluster.world.rng
        self.attempts, self._first_saw = [], {}
        self.is_dead = self.dies_on_taking = self.wakes_with_error = False
        self.paused_until = self.sick_until = self.blind_until = self.lossy_until = 0.0
        self._rests_until, self._rest = 0.0, 2 * SECOND
        self._world.after(self._rng.random() * HEARTBEAT, self._tick)

    def _tick(self):
        if self.is_dead:
            return
        self._world.after(HEARTBEAT, self._tick)
        if self._world.now < self.paused_until:
            return
        self._outbox = collections.defaultdict(list)
        self.attempts = [attempt for attempt in self.attempts if self._work_on(attempt)]
        self.wakes_with_error = False
        if self._world.now >= self._cluster.down_until:
            for job in self._cluster.jobs:
                self._take_from(job)
        for job, encoded in self._outbox.items():
            is_lost = self._world.now < self.lossy_until and self._rng.random() < 0.3
            if not (self.is_dead or is_lost):
                job.writers.post(job.id, encoded)

    def _send(self, attempt, kind, text="", code=0, count=0, flags=0):
        head = _HEAD.pack(attempt.job.id, self._number, kind, code, attempt.first, attempt.first)
        size = CHUNK.size * (count > 0)
        commit = COMMIT.pack(attempt.part, 0, count, size, size, 1, 0, attempt.seen, flags)
        self._outbox[attempt.job].append(head + commit + text.encode())

    def _take_from(self, job):
        now = self._world.now
        if not job.tasks:
            return
        waited = now - self._first_saw.setdefault(job.id, now)
        if now < self.blind_until or not self._cluster.disk.get(f"{job.staging}/open"):
            if waited > 5 * SECOND:
                self._send(Attempt(job, 0, 0), receipts.SEES_NO_STAGING, f"host {self._number}")
            return
        if now < self._rests_until or (
            waited < 2 * SECOND and any(attempt.is_stuck for attempt in self.attempts)
        ):
            return
        busy = sum(attempt.job is job for attempt in self.attempts)
        for _ in range(min(self._threads - busy, len(job.tasks))):
            part, _, _, committed, _ = job.tasks.popleft()
            self.attempts.append(Attempt(job, part, committed))
            self._send(self.attempts[-1], receipts.ALIVE, f"host {self._number}")
            self.is_dead |= self.dies_on_taking

    def _work_on(self, attempt):
        """Returns whether the attempt goes on."""
        cluster = self._cluster
        if attempt.job.is_stopped:
            return False
        if self.wakes_with_error:
            return self._fail(attempt, receipts.FAILED, errors.DataLossError.error_code)
        size = cluster.sizes[attempt.part] if attempt.part < len(cluster.sizes) else 0
        if not attempt.is_stuck:
            attempt.seen = min(max(attempt.seen, attempt.first) + self._rng.randint(1, 4), size)
            bad = cluster.bad_element
            if bad and bad[0] == attempt.part and attempt.seen > bad[1]:
                return self._fail(attempt, receipts.FAILED, errors.InvalidArgumentError.error_code)
            if attempt.seen == size or self._rng.random() < cluster.chunk_chance:
                return self._stage(attempt, ends=attempt.seen == size)
        self._send(attempt, receipts.ALIVE, count=attempt.seen)
        return True

    def _stage(self, attempt, *, ends):
        cluster, name = self._cluster, ""
        if self._world.now < self.sick_until:
            return self._fail(attempt, receipts.HOST_FAILED, errors.OutOfRangeError.error_code)
        if count := attempt.seen - attempt.first:
            cluster.chunks_staged += 1
            name = f"{attempt.part}-{cluster.chunks_staged}"
            file = File(CHUNK.pack(attempt.part, attempt.first, attempt.seen), True)
            try:
                for suffix in ("data", "index"):
                    cluster.disk.put(f"{attempt.job.staging}/{name}.{suffix}", file)
            except FileNotFoundError:
                return self._fail(attempt, receipts.HOST_FAILED, errors.NotFoundError.error_code)
        ends_source = attempt.part >= len(cluster.sizes) - 1
        flags = ends * (ENDS_PART | ENDS_SOURCE * ends_source)
        self._send(attempt, receipts.STAGED, name, count=count, flags=flags)
        attempt.first = attempt.seen
        if ends:
            self._rest = 2 * SECOND
        return not ends

    def _fail(self, attempt, kind, code):
        self._send(attempt, kind, "it has gone wrong", code)
        if self._world.now >= self._rests_until:
            self._rests_until = self._world.now + self._rest
            self._rest = min(2 * self._rest, 60 * SECOND)
        return False


class Writers:
    """The cluster as one caller sees it."""

    address, can_repeat, max_errors = "dispatcher:1", True, 0

    def __init__(self, cluster, process):
        self._cluster, self._process = cluster, process
        self._inbox, self._jobs, self._wake = [], {}, None

    def open(self, committer):
        self._staging = committer.staging
        return ChangedSources({}, lambda: None)

    def start(self, tasks):
        self._process.check_alive()
        self._cluster.jobs_started += 1
        job = Job(self._cluster.jobs_started, collections.deque(tasks), self._staging, self)
        self._jobs[job.id] = job
        self._cluster.jobs.append(job)
        return job.id

    def stop(self, job_id):
        self._cluster.stop(self._jobs.pop(job_id))

    def stop_all(self):
        for job_id in list(self._jobs):
            self.stop(job_id)

    def post(self, job_id, encoded):
        """Receipts, or None for the end of the job. They are gathered for a moment."""
        self._inbox.append((job_id, encoded))
        self.wake()

    def wake(self):
        if self._wake:
            self._cluster.world.after(0.01 * SECOND, self._wake)
            self._wake = None

    def events(self, timeout):
        if not self._inbox:
            self._wake = self._process.waker()
            self._cluster.world.after(timeout, self._wake)
            self._process.suspend()
        taken, self._inbox = self._inbox, []
        gone = errors.make(errors.NotFoundError, "The dispatcher does not know the job.")
        return [
            WriterEvent(job_id, [*map(Receipt.parse, encoded)])
            if encoded
            else WriterEvent(job_id, [], ended=True, error=gone)
            for job_id, encoded in taken
        ]

    def check_dispatcher(self):
        if self._cluster.world.now < self._cluster.down_until:
            self._process.sleep(SECOND)
            raise errors.make(errors.UnavailableError, "No dispatcher answers.")

    def join(self):
        pass
