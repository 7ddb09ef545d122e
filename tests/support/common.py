"""What the tests have in common."""

import functools
import itertools
import json
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfsnap
from npsnap._format.commit_log import read_log
from npsnap._format.plan import read_plan

Dataset = tf.data.Dataset
ROOT = Path(__file__).resolve().parents[2]
SUPPORT, GOLDEN = ROOT / "tests/support", ROOT / "tests/golden"


def plain(value):
    """An element as plain data that `==` compares by type, shape and value."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, tf.RaggedTensor):
        return "ragged", plain(value.flat_values), plain(tuple(value.nested_row_splits))
    if isinstance(value, tf.SparseTensor):
        return "sparse", plain((value.indices, value.values, value.dense_shape))
    if isinstance(value, tf.experimental.Optional):
        return "optional", plain(value.get_value()) if value.has_value() else None
    if value is None:
        return None
    value = tf.convert_to_tensor(value)
    return value.dtype.name, tuple(value.shape), np.asarray(value.numpy()).tolist()


def rows(elements):
    return [plain(element) for element in elements]


def ints(elements):
    return [np.asarray(element).tolist() for element in elements]


def stock_load(path):
    return Dataset.load(str(path), reader_func=lambda chunks: chunks.flat_map(lambda c: c))


def as_stock(dataset):
    """The same elements, with none of tfsnap's methods."""
    return dataset.filter(lambda *_: True)


def parts_of(path):
    plan = read_plan(str(path))
    return len({commit.part for commit in read_log(str(path), plan) if commit.elements})


def in_parts(count):
    """`range`, with a step to compute. Without one, so little data is saved as a single chunk."""
    return Dataset.range(count).map(tf.identity)


def write_records(folder, counts, compression=None, make=lambda n: b"record %d" % n):
    """A TFRecord file for each count. The records are numbered through all of them."""
    folder.mkdir(exist_ok=True)
    paths, numbers = [], itertools.count()
    for file, count in enumerate(counts):
        paths.append(str(folder / f"part-{file:05}.tfrecord"))
        with tf.io.TFRecordWriter(paths[-1], compression) as writer:
            for n in itertools.islice(numbers, count):
                writer.write(make(n))
    return paths


def check_resumes_on_other_hosts(make, steps=None, batch=6):
    """From several places, one host's state goes on under three, and theirs under one."""

    def shares(count):
        return [iter(make().batch(batch).host_shard(i, count)) for i in range(count)]

    def take(iterators, limit):
        """A global batch has the same rows on any number of hosts, but maybe in another order."""
        return [
            sorted(
                str(row) for part in parts for row in zip(*ints(tf.nest.flatten(part)), strict=True)
            )
            for parts in itertools.islice(zip(*iterators, strict=True), limit)
        ]

    expected = take(shares(1), steps)
    assert len(expected) > 2
    for before, after in ((1, 3), (3, 1)):
        for taken in sorted({1, len(expected) // 2, len(expected) - 1}):
            first, second = shares(before), shares(after)
            assert take(first, taken) == expected[:taken]
            for iterator in second:
                iterator.set_state(json.loads(json.dumps(first[-1].get_state())))
            assert take(second, steps and steps - taken) == expected[taken:]


def chunk_files(path):
    def order(file):
        return [int(n) for n in file.name.split("_")[2:0:-1]]

    return sorted((path / "chunks").iterdir(), key=order)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def flip_bit(file, position):
    data = bytearray(file.read_bytes())
    data[position] ^= 0x10
    file.write_bytes(data)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def slowly(value, milliseconds=4):
    """Returns `value` after a sleep, which to the planner is a costly step with no state."""
    asleep = Dataset.from_tensors(value)
    variant = tf.raw_ops.SleepDataset(
        input_dataset=asleep._variant_tensor,
        sleep_microseconds=int(1000 * milliseconds),
        **asleep._flat_structure,
    )
    return tf.data.experimental.from_variant(variant, asleep.element_spec).get_single_element()


def costly_identity(value):
    """Returns `value` at once, by way of an op that the planner takes to be costly."""
    return value + tf.cast(tf.tanh(tf.cast(value, tf.float32)) > 2, value.dtype)


class GatedSave:
    """A save of range(total) that stops at `stop` until the gate is opened."""

    def __init__(self, path, stop, total, make=np.int64, spec=None, resume=False):
        self.path, self._gate = path, threading.Event()

        def generate():
            for n in range(total):
                if n == stop:
                    self._gate.wait(120)
                yield make(n)

        dataset = Dataset.from_generator(
            generate, output_signature=spec or tf.TensorSpec([], tf.int64)
        )
        self.job = tfsnap.distributed_save(dataset, path, resume=resume)

    def finish(self):
        self._gate.set()
        self.job.wait(120)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._gate.set()
        self.job.cancel()


def check_restores_at_every_step(make_iterator, folder, steps=None, view=plain):
    """Checkpoints before each element and after the end, and restores each into a new iterator."""

    def rest(iterator, taken):
        limit = 10**6 if steps is None else steps - taken
        return [view(element) for _, element in zip(range(limit), iterator, strict=False)]

    expected = rest(make_iterator(), 0)
    assert expected
    iterator = make_iterator()
    checkpoint = tf.train.Checkpoint(iterator=iterator)
    for taken in range(len(expected) + 1 + (steps is None)):
        saved = checkpoint.write(str(folder / "step"))
        fresh = make_iterator()
        tf.train.Checkpoint(iterator=fresh).read(saved).assert_consumed()
        assert rest(fresh, taken) == expected[taken:], f"restored after {taken}"
        next(iterator, None)


class Processes:
    """The processes that a test starts, which all end with it."""

    def __init__(self, folder):
        self._folder, self._started = folder, []

    def start(self, *arguments, prefix=(), **options):
        log = self._folder / f"process{len(self._started)}.log"
        with log.open("w") as errors:
            process = subprocess.Popen(
                [*prefix, sys.executable, *map(str, arguments)],
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                **options,
            )
        process.log = log
        self._started.append(process)
        return process

    def script(self, code, *arguments, header="import sys, tensorflow as tf, tfsnap\n", **options):
        file = self._folder / f"script{len(self._started)}.py"
        file.write_text(header + textwrap.dedent(code))
        return self.start(file, *arguments, **options)

    def run(self, code, *arguments, **options):
        return self.finish(self.script(code, *arguments, **options))

    @staticmethod
    def finish(process, status=0):
        output, _ = process.communicate(timeout=240)
        assert process.returncode == status, process.log.read_text()[-4000:]
        return output

    def server(self, *arguments):
        """A dispatcher or a worker; `ready` waits for its address."""
        return self.start("-m", "tfsnap", *arguments, "--host=localhost")

    @staticmethod
    def ready(server):
        address = server.stdout.readline().strip()
        assert address, server.log.read_text()
        return address

    def kill_all(self):
        for process in self._started:
            process.kill()
            process.wait()
            process.stdout.close()


@functools.cache
def strategy_of(replicas):
    if replicas == "default":
        return tf.distribute.get_strategy()
    if replicas == "one":
        return tf.distribute.OneDeviceStrategy("CPU:1")
    return tf.distribute.MirroredStrategy([f"CPU:{i}" for i in range(replicas)])
