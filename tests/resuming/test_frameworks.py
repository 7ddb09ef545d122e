"""What JAX and PyTorch loops need: pickles, writable arrays, and GPUs that are left alone."""

import copy
import json
import os
import pickle
import socket

import numpy as np
import pytest
import tensorflow as tf

import npsnap
import tfsnap
from common import Dataset, ints, rows

CALLS = {
    "fused": lambda d: d.global_shuffle(1).skip(3).batch(7),
    "functions": lambda d: d.filter(lambda n: n > 9).map(lambda n: {"n": n * 2}).shuffle(9, 1),
    "split": lambda d: d.split(iter([0.7, 0.3]))[1].select([4, 1]),
    "joined": lambda d: tfsnap.mix(
        (tfsnap.Dataset.zip(d, d) for _ in "ab"), {"a": 1, "b": 2}.values()
    ),
    "share": lambda d: d.map(lambda _: tf.random.uniform([])).shuffle(9).batch(9).host_shard(1, 2),
    "stock's": lambda d: d.with_options(tf.data.Options()).flat_map(Dataset.range).take(9),
}


@pytest.mark.parametrize("global_seed", [None, 5])
@pytest.mark.parametrize("name", CALLS)
def test_a_pickled_dataset_gives_the_same(name, global_seed, hundred, monkeypatch):
    monkeypatch.chdir(os.path.dirname(hundred))
    tf.random.set_seed(global_seed)
    dataset = CALLS[name](tfsnap.load(os.path.basename(hundred)))
    expected = rows(dataset.as_numpy_iterator())
    tf.random.set_seed(None)
    monkeypatch.chdir("/")
    assert rows(pickle.loads(pickle.dumps(dataset)).as_numpy_iterator()) == expected
    assert copy.deepcopy(dataset) is dataset


def test_a_pickle_has_the_values_that_the_function_was_traced_with(hundred):
    datasets = []
    for factor in (2, 3):
        datasets.append(tfsnap.load(hundred).take(2).map(lambda n: n * factor))  # noqa: B023
    assert [ints(each) for each in pickle.loads(pickle.dumps(datasets))] == [[0, 2], [0, 3]]


def test_what_cannot_be_pickled_is_named(hundred):
    with open(os.devnull, "w") as file:
        dataset = tfsnap.load(hundred).map(lambda n: tf.py_function(file.tell, [], tf.int64))
        with pytest.raises(pickle.PicklingError, match=r"one of its steps.*Build the dataset in"):
            pickle.dumps(dataset)


ONES = tf.ones([4], tf.int64)
SHARING = {
    "nothing": lambda d: d.batch(4),
    "a cache": lambda d: d.batch(4).cache().repeat(2),
    "stock's cache": lambda d: d.batch(4).flat_map(Dataset.from_tensors).cache().repeat(2),
    "a constant": lambda d: d.batch(4).map(lambda _: ONES),
    "one tensor twice": lambda d: d.batch(4).map(lambda n: (n, n)).prefetch(2),
    "sparse": lambda d: d.batch(4).map(tf.sparse.from_dense).cache().repeat(2),
}


@pytest.mark.parametrize("name", SHARING)
def test_writing_to_a_batch_changes_no_other(name, hundred):
    def arrays():
        for batch in SHARING[name](tfsnap.load(hundred).take(8)).as_numpy_iterator():
            yield from tf.nest.flatten(batch)

    expected, seen = [array.tolist() for array in arrays()], []
    for array in arrays():
        seen.append(array.tolist())
        array[...] = -1
    assert seen == expected and ints(ONES) == [1] * 4


def test_a_batch_that_nothing_shares_is_not_copied(hundred):
    batch = next(tfsnap.load(hundred).batch(4).map(lambda n: n + 1).as_numpy_iterator())
    assert batch.flags.writeable and not batch.flags.owndata


@pytest.mark.slow
@pytest.mark.long
def test_workers_of_a_data_loader(hundred, processes):
    pytest.importorskip("torch")
    code = """
        import os, warnings, torch

        class Shares(torch.utils.data.IterableDataset):
            def __init__(self, batches):
                self.batches = batches

            def __iter__(self):
                worker = torch.utils.data.get_worker_info()
                return self.batches.host_shard(worker.id, worker.num_workers).as_numpy_iterator()

        class Rows(torch.utils.data.Dataset):
            def __init__(self, rows):
                self.rows = rows

            def __len__(self):
                return len(self.rows)

            def __getitem__(self, index):
                return self.rows[index].numpy()

        def read(dataset, context, **options):
            loader = torch.utils.data.DataLoader(
                dataset, num_workers=2, multiprocessing_context=context, timeout=200, **options
            )
            return sorted(torch.cat(list(loader)).tolist())

        if __name__ == "__main__":
            rows = tfsnap.load(sys.argv[1])
            assert read(Rows(rows), "fork", batch_size=8, shuffle=True) == list(range(100))
            shares = Shares(rows.shuffle(50).map(lambda n: n + 1).batch(10))
            assert read(shares, "spawn", batch_size=None) == list(range(1, 101))
            if os.fork() == 0:
                with warnings.catch_warnings(record=True) as caught:
                    iter(rows.map(tf.square))
                print(caught[0].message, flush=True)
                os._exit(0)
            os.wait()
        """
    assert "may hang" in processes.run(code, hundred)


def test_helpers_see_no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    seen = tfsnap.from_sequence([0], lambda _: os.environ["CUDA_VISIBLE_DEVICES"] + "none")
    assert [text.numpy() for text in seen] == [b"none"]


@pytest.mark.slow
def test_the_command_line_sees_no_gpu(hundred, processes):
    code = """
        import atexit, os, sys
        os.environ["CUDA_VISIBLE_DEVICES"] = "0"
        atexit.register(lambda: print(repr(os.environ["CUDA_VISIBLE_DEVICES"])))
        from npsnap._cli.main import main
        sys.argv = ["tfsnap", "inspect", sys.argv[1]]
        main()
        """
    assert processes.run(code, hundred).endswith("''\n")


@pytest.mark.slow
def test_one_client_with_remote_workers(hundred, processes):
    worker = """
        server = tf.distribute.Server({"worker": sys.argv[1:3]}, "worker", int(sys.argv[3]))
        print("ready", flush=True)
        server.join()
        """
    client = """
        cluster = tf.train.ClusterSpec({"worker": sys.argv[1:3]})
        tf.config.experimental_connect_to_cluster(cluster)
        devices = [f"/job:worker/task:{task}/device:CPU:0" for task in range(2)]
        strategy = tf.distribute.OneDeviceStrategy(devices[1])
        dataset = tfsnap.load(sys.argv[3]).global_shuffle(1).batch(10)
        try:
            iter(tfsnap.distribute(strategy, dataset))
        except NotImplementedError as error:
            print(error)
        shares = []
        for task, device in enumerate(devices):  # As a TPUStrategy calls a dataset function.
            with tf.device(device):
                own = tfsnap.load(sys.argv[3]).global_shuffle(1).batch(10)
                shares.append(own.host_shard(task, 2))
        for _ in range(3):
            print([int(n) for share in shares for batch in share for n in batch.numpy()])
        """
    addresses = [f"localhost:{free_port()}" for _ in range(2)]
    for server in [processes.script(worker, *addresses, task) for task in range(2)]:
        processes.ready(server)
    refusal, *epochs = processes.run(client, *addresses, hundred).splitlines()
    assert "cannot feed the remote workers" in refusal
    assert len(set(epochs)) == 3
    assert all(np.array_equal(sorted(json.loads(epoch)), range(100)) for epoch in epochs)


def free_port():
    with socket.create_server(("localhost", 0)) as listener:
        return listener.getsockname()[1]


def test_the_loader_takes_a_tfsnap_dataset_and_a_state_from_npsnap(hundred, monkeypatch):
    from npsnap.torch import Loader, is_filler

    monkeypatch.setenv("RANK", "2"), monkeypatch.setenv("WORLD_SIZE", "3")
    ours, theirs = (
        Loader(each.load(hundred).global_shuffle().batch(9)) for each in (tfsnap, npsnap)
    )
    next(batches := iter(theirs))
    ours.load_state_dict(theirs.state_dict())
    found, expected = list(ours), list(batches)
    assert ints(found) == ints(expected) and len(found) == 11 and is_filler(found[-1])
