"""Each way to iterate a pipeline, behind one interface that gives global batches."""

import functools
import json

import numpy as np
import tensorflow as tf

import tfsnap

KINDS = ("iter", "numpy", "resumable", "shares", "distribute")


def on_each_host(build, hosts, *, seeds_differ):
    """What each host builds. Their programs may have seeded and drawn in their own ways."""
    built = []
    for host in range(hosts):
        tf.random.set_seed(host if seeds_differ else None)
        for _ in range(host):
            tf.random.uniform([])
        built.append(build())
    tf.random.set_seed(None)
    return built


# A program that keeps its dataset keeps what it has derived from that, too.
@functools.lru_cache(8)
def share_of(dataset, host, hosts):
    return dataset.host_shard(host, hosts)


@functools.lru_cache(8)
def distributed(dataset):
    return tfsnap.distribute(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), dataset)


def iterator_over(dataset, kind, host=0, hosts=1):
    if kind == "shares":
        return iter(share_of(dataset, host, hosts))
    if kind == "distribute":
        return iter(distributed(dataset))
    if kind == "resumable":
        return tfsnap.ResumableIterator(dataset)
    return dataset.as_numpy_iterator() if kind == "numpy" else iter(dataset)


class Hosts:
    """An iterator for each host's dataset. A step is a dict of arrays, with all their rows."""

    def __init__(self, datasets, kind):
        self.iterators = [
            iterator_over(dataset, kind, host, len(datasets))
            for host, dataset in enumerate(datasets)
        ]

    def __iter__(self):
        return self

    def __next__(self):
        steps = [next(iterator, None) for iterator in self.iterators]
        if steps[0] is None:
            assert steps == [None] * len(steps), "The hosts take other numbers of steps."
            raise StopIteration
        return {
            key: np.concatenate(
                [part for step in steps for part in getattr(step[key], "values", [step[key]])]
            )
            for key in steps[0]
        }

    def restore_from(self, other, folder=None):
        """By a checkpoint in `folder`, or else by plain data. Any one host's state will do."""
        source = other.iterators[-1]
        if folder is None:
            state = json.loads(json.dumps(source.get_state()))
        else:
            path = tf.train.Checkpoint(data=source).write(f"{folder}/checkpoint")
        for iterator in self.iterators:
            if folder is None:
                iterator.set_state(state)
            else:
                tf.train.Checkpoint(data=iterator).read(path).assert_consumed()
