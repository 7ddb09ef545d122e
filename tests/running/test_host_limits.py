"""Threads, helpers and memory under the limits of a container, from a fake tree of cgroups."""

import ctypes
import os

import pytest
import tensorflow as tf

import tfsnap
from common import ints
from tfsnap._graph import op_kinds
from tfsnap._write.pipeline import read_stored_pipeline
from tfsnap._write.save import resume_stored

GIB = 1 << 30
NONE = 2**63 - 1
V2 = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"


def v1(top, *controllers):
    return "\n".join(
        f"33 30 0:29 {top} /sys/fs/cgroup/{each} ro master:9 - cgroup cgroup rw,{each}"
        for each in controllers
    )


def tree(root, own, mounts, settings):
    texts = {
        "proc/self/cgroup": own,
        "proc/self/mountinfo": f"1 0 8:1 / / rw - ext4 a rw\n{mounts}",
    }
    texts |= {f"sys/fs/cgroup/{name}": text for name, text in settings.items()}
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


TREES = {
    "version 2, in a container": (
        ("0::/", V2, {"cpu.max": "150000 100000", "memory.max": GIB}),
        (2, GIB),
    ),
    "version 2, with no limit": (
        ("0::/a", V2, {"a/cpu.max": "max 100000", "a/memory.max": "max"}),
        (NONE, NONE),
    ),
    "version 2, nested": (
        (
            "0::/pods/pod:1/box",
            V2,
            {
                "pods/cpu.max": "9000000 100000",
                "pods/memory.max": 3 * GIB,
                "pods/pod:1/cpu.max": "150000 50000",
                "pods/pod:1/box/cpu.max": "max 100000",
                "pods/pod:1/box/memory.max": 4 * GIB,
                "pods/other/cpu.max": "100000 100000",
            },
        ),
        (3, 3 * GIB),
    ),
    "version 2, outside of what is mounted": (
        ("0::/../other", V2, {"cpu.max": "100000 100000"}),
        (NONE, NONE),
    ),
    "version 1, in a container that sees only its own": (
        (
            "4:cpu,cpuacct:/docker/a b\n3:memory:/docker/a b",
            v1(r"/docker/a\040b", "cpu,cpuacct", "memory"),
            {
                "cpu,cpuacct/cpu.cfs_quota_us": 10_000,
                "cpu,cpuacct/cpu.cfs_period_us": 100_000,
                "memory/memory.limit_in_bytes": 9223372036854771712,
                "memory/memory.stat": f"cache 7\nhierarchical_memory_limit {2 * GIB}",
            },
        ),
        (1, 2 * GIB),
    ),
    "version 1, nested, beside an empty version 2": (
        (
            "5:cpuset:/small\n4:cpu:/a/b\n3:memory:/c\n0::/",
            v1("/", "cpuset", "cpu", "memory") + "\n" + V2.replace("cgroup rw", "cgroup/v2 rw"),
            {
                "cpu/a/b/cpu.cfs_quota_us": -1,
                "cpu/a/b/cpu.cfs_period_us": 100_000,
                "cpu/a/cpu.cfs_quota_us": 400_000,
                "cpu/a/cpu.cfs_period_us": 100_000,
                "cpu/small/cpu.cfs_quota_us": 100_000,
                "cpu/small/cpu.cfs_period_us": 100_000,
                "memory/c/memory.limit_in_bytes": GIB,
            },
        ),
        (4, GIB),
    ),
    "version 1, with the mount of another cgroup": (
        ("3:memory:/box2", v1("/box", "memory"), {"memory/memory.limit_in_bytes": GIB}),
        (NONE, NONE),
    ),
    "files that make no sense": (
        ("what\n0::/", f" - \n{V2}", {"cpu.max": "100000 0", "memory.max": "lots"}),
        (NONE, NONE),
    ),
}


@pytest.mark.parametrize("name", TREES)
def test_the_tightest_limits_of_a_process_are_found(name, tmp_path):
    files, expected = TREES[name]
    cores, memory = ctypes.c_int64(), ctypes.c_int64()
    ctypes.CDLL(tfsnap.op_library_path()).tfsnap_cgroup_limits(
        bytes(tree(tmp_path, *files)), ctypes.byref(cores), ctypes.byref(memory)
    )
    assert (cores.value, memory.value) == expected


@pytest.mark.slow
def test_a_small_container_has_fewer_helpers_and_smaller_batches_but_the_same_order(
    hundred, processes, tmp_path
):
    code = """
        import os, pytest
        from npsnap._format.plan import read_plan
        pids = tfsnap.from_sequence(range(99), lambda _: os.getpid())
        tfsnap.distributed_save(pids, sys.argv[2]).wait()
        assert len(set(map(int, pids))) == len(set(map(int, tfsnap.load(sys.argv[2])))) == 1
        assert read_plan(sys.argv[2]).choices.cycle_length == os.cpu_count()
        numbers = tfsnap.load(sys.argv[1])
        with pytest.raises(tf.errors.InvalidArgumentError, match="more than 256 MiB"):
            next(iter(numbers.repeat().batch(2**26)))
        print([int(n) for n in numbers.global_shuffle(1)])
        """
    root = tree(tmp_path / "root", "0::/", V2, {"cpu.max": "50000 100000", "memory.max": GIB // 2})
    environment = os.environ | {"TFSNAP_CGROUP_ROOT": str(root)}
    order = processes.run(code, hundred, tmp_path / "pids", env=environment)
    assert order.strip() == str([int(n) for n in tfsnap.load(hundred).global_shuffle(1)])


@pytest.mark.slow
def test_a_job_that_was_stored_without_num_processes_is_resumed(tmp_path):
    path, mended = tmp_path / "s", tmp_path / "mended"
    dataset = tfsnap.from_sequence(range(99), lambda n: n if n != 60 or mended.exists() else 1 // 0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="item 60"):
        tfsnap.distributed_save(dataset, path).wait(120)
    stored = read_stored_pipeline(str(path))
    (node,) = (node for node in stored.graph.definition.node if node.op == op_kinds.IN_HELPERS)
    node.attr.pop("num_processes", None)
    (path / "tfsnap/pipeline").write_bytes(stored.encode())
    mended.touch()
    resume_stored(str(path), None, lambda: None).wait(120)
    assert ints(tfsnap.load(path)) == list(range(99))
