"""Reading: beside training, restored, shuffled, shared among hosts, mixed and packed."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfsnap
from contenders.tf_data import in_order
from harness import bytes_read, epoch, medians, report, saved, versus, workload

AUTOTUNE = tf.data.AUTOTUNE


def _stock(path: str) -> tf.data.Dataset:
    return tf.data.Dataset.load(path, reader_func=in_order)


def training(folder: Path) -> None:
    weights = tf.Variable(tf.zeros([1024, 1024]))

    @tf.function
    def step(tokens: tf.Tensor) -> None:
        inputs = tf.cast(tokens, tf.float32) / 50_000
        weights.assign_sub(1e-6 * tf.transpose(inputs) @ (inputs @ weights - inputs))

    def train(batches: Iterable[tf.Tensor]) -> Callable[[], object]:
        return lambda: [step(batch) for batch in batches]

    dataset = tfsnap.load(saved(folder, "tokens")).global_shuffle(1).batch(256, drop_remainder=True)
    read, held = medians(train(dataset), train(list(dataset)))
    report(
        f"Training steps of {held / len(dataset) * 1e3:.0f} ms on all cores: fed by a shuffle, "
        "against batches in memory",
        f"{held / read:.2f}x",
    )


def points(folder: Path) -> None:
    dataset = tfsnap.load(saved(folder, "tokens"))
    held = tf.constant(workload("tokens").columns["tokens"])
    indices = np.random.default_rng(0).integers(0, len(held), 10_000).tolist()
    ours, gathered = medians(
        lambda: sum(len(dataset[i].shape) for i in indices),
        lambda: sum(len(tf.gather(held, i).shape) for i in indices),
    )
    report("10,000 `dataset[i]` of tokens, against `tf.gather`", versus(ours, gathered))


def restore(folder: Path) -> None:
    dataset = tfsnap.load(saved(folder, "tokens")).global_shuffle(1).batch(256, drop_remainder=True)
    iterator = iter(dataset)
    first = tfsnap.serialize_iterator(iterator)
    for _ in range(len(dataset) - 1):
        next(iterator)
    last = tfsnap.serialize_iterator(iterator)

    def go_on(state: tf.Tensor) -> Callable[[], object]:
        return lambda: (tfsnap.restore_iterator(iterator, state), next(iterator))

    early, late = medians(go_on(first), go_on(last))
    report(
        "Restore and read a shuffled batch: the last, against the first",
        f"{late / early:.2f}x the time ({late * 1000:.0f} ms)",
    )
    report("Size of that checkpoint", f"{len(last.numpy()):,} bytes")


def _sorted_by_label(count: int) -> Callable[[], tf.data.Dataset]:
    return lambda: tf.data.Dataset.range(count).map(
        lambda n: {"label": n * 100 // count, "x": tf.fill([512], n)}
    )


def shuffle(folder: Path) -> None:
    count = 1_000_000  # 4.2 GB: 31 windows, and over 20 times the reader's memory.
    path = saved(folder, "sorted", _sorted_by_label(count))
    batches = tfsnap.load(path, columns=["label"]).global_shuffle(1).batch(256, drop_remainder=True)
    ours = np.stack([batch["label"] for batch in batches.as_numpy_iterator()])
    uniform = np.random.default_rng(0).permutation(ours.ravel()).reshape(ours.shape)
    distinct = [np.mean([len(set(batch)) for batch in order]) for order in (ours, uniform)]
    spread = [
        np.var([np.bincount(batch, minlength=100) for batch in order]) for order in (ours, uniform)
    ]
    report(
        "100 sorted labels in 4.2 GB, batches of 256",
        f"{distinct[0]:.1f} labels in a batch (uniform: {distinct[1]:.1f}); "
        f"{spread[0] / spread[1]:.2f}x uniform's variance",
    )
    tenth = saved(folder, "sorted-tenth", _sorted_by_label(count // 10))
    stored = sum(file.stat().st_size for file in Path(tenth, "chunks").iterdir())
    for hosts, sizes in ((4, (8, 32, 100, 256, 1000)), (3, (256,)), (64, (256,)), (256, (256,))):
        ratios = []
        for size in sizes:
            batches, before = tfsnap.load(tenth).global_shuffle(1).batch(size), bytes_read()
            for host in range(hosts):
                batches.host_shard(host, hosts).reduce(0, lambda n, _: n + 1)
            ratios.append(f"{(bytes_read() - before) / stored:.2f}x at batch {size}")
        report(
            f"Bytes that {hosts} hosts read of a shuffled 0.42 GB",
            ", ".join(ratios),
        )


def combine(folder: Path) -> None:
    count, whole = workload("rows").count, tfsnap.load(saved(folder, "rows"))

    def pieces(number: int) -> list[str]:
        size = count // number
        return [
            saved(folder, f"rows-{i}-of-{number}", lambda i=i: whole.skip(i * size).take(size))  # type: ignore[misc]
            for i in range(number)
        ]

    quarters = pieces(4)
    mixed = tfsnap.mix([tfsnap.load(path).global_shuffle(1) for path in quarters], [1] * 4)
    stock = tf.data.Dataset.sample_from_datasets([_stock(path) for path in quarters], seed=1)
    one, four, hundred, sampled = medians(
        epoch(whole.global_shuffle(1).batch(256), count),
        epoch(mixed.batch(256), count),
        epoch(tfsnap.load(pieces(100)).global_shuffle(1).batch(256), count),
        epoch(stock.batch(256).prefetch(AUTOTUNE), count),
    )
    report("A shuffled mix of 4, against one shuffled snapshot", f"{one / four:.2f}x")
    report("A shuffled list of 100, against one shuffled snapshot", f"{one / hundred:.2f}x")
    report("That mix, against stock's `sample_from_datasets`", versus(four, sampled))

    lengths = np.random.default_rng(0).integers(1, 1000, 2000)
    documents = saved(
        folder,
        "documents",
        lambda: tf.data.Dataset.from_tensor_slices(lengths.astype(np.int32)).map(tf.range),
    )
    rows = int(lengths.sum()) // 1024 // 32 * 32
    stock = (
        _stock(documents).unbatch().batch(1024).batch(32, drop_remainder=True).prefetch(AUTOTUNE)
    )
    ours, theirs = medians(
        epoch(tfsnap.load(documents).pack(1024).take(rows).batch(32), rows),
        epoch(stock.take(rows // 32), rows),
    )
    report("Pack 1M tokens, against stock's `unbatch().batch()`", versus(ours, theirs))
