"""Each use of `flock`, under the limits that it has on NFS."""

import os
import subprocess

import pytest

import fork_server
from common import SUPPORT

# One script, since each needs a new interpreter.
SCRIPT = """
    import os, shutil, pytest
    from npsnap._native import build, library
    os.chdir(sys.argv[2])

    def append(name):
        tfsnap.append_slices(name, ["a"], [""], [tf.constant([1.0])])

    def the_cache_is_filled(name):
        shutil.copytree(sys.argv[1], name)
        for _ in range(2):
            assert list(map(int, tfsnap.load(name, cache=f"{name}-cache"))) == list(range(100))
            shutil.rmtree(f"{name}/chunks", ignore_errors=True)

    the_cache_is_filled("with-locks")
    append("merged"), append("unmerged"), tfsnap.merge_appended_slices("merged")

    user = os.geteuid()
    os.chmod(".", 0o777), os.chmod("merged", 0o444), os.chmod("unmerged", 0o444)
    os.seteuid(user or 65534)  # Root may write to anything.
    tfsnap.merge_appended_slices("merged")
    with pytest.raises(tf.errors.PermissionDeniedError, match="unmerged, since it is read-only"):
        tfsnap.merge_appended_slices("unmerged")
    os.seteuid(user), os.chmod("unmerged", 0o644)

    os.environ["NO_LOCKS"] = "1"
    the_cache_is_filled("without-locks")
    tfsnap.merge_appended_slices("merged")
    for call in (append, tfsnap.merge_appended_slices):
        with pytest.raises(tf.errors.FailedPreconditionError, match="unmerged: No locks.*disk"):
            call("unmerged")

    os.environ["XDG_CACHE_HOME"] = os.path.abspath("builds")
    build.build = lambda kind, root, target, objects: target.write_text("built")
    assert library._rebuilt(build.OPS, "ops.so").read_text() == "built"
    """


@pytest.mark.slow
def test_locks_work_as_nfs_has_them_and_a_mount_without_any_is_named(hundred, processes, tmp_path):
    source, preload = SUPPORT / "nfs_locks.cc", tmp_path / "nfs_locks.so"
    subprocess.run(["c++", "-shared", "-fPIC", source, "-o", preload], check=True)
    environment = {name: v for name, v in os.environ.items() if name != fork_server.VARIABLE}
    process = processes.script(
        SCRIPT, hundred, tmp_path, env=environment | {"LD_PRELOAD": str(preload)}
    )
    processes.finish(process)
    assert process.log.read_text().count("tfsnap cannot lock its cache") == 1
