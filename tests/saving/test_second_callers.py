"""`resume=True` where a save is running, or where another pipeline has been saved."""

import pytest
import tensorflow as tf

import tfsnap
from common import SUPPORT, Dataset, contents, ints, slowly, wait_until
from npsnap._format.lease import read_lease

HEADER = f"""
import sys
sys.path.insert(0, {str(SUPPORT)!r})
import tensorflow as tf, tfsnap
from common import Dataset, slowly
"""
SAVE = "job = tfsnap.distributed_save(Dataset.range({}).map(slowly), sys.argv[1], resume=True)\n"


def start(count, path):
    return tfsnap.distributed_save(Dataset.range(count).map(slowly), path, resume=True)


def test_a_process_gets_its_own_running_job_again(tmp_path):
    job = start(10**5, tmp_path / "s")
    assert start(10**5, tmp_path / "s") is job
    with pytest.raises(tf.errors.FailedPreconditionError, match="another pipeline"):
        start(9, tmp_path / "s")
    job.cancel()


@pytest.mark.slow
def test_every_rank_can_run_the_script(processes, tmp_path):
    code = SAVE.format(900) + "job.wait()\nprint(job.progress().elements)"
    ranks = [processes.script(code, tmp_path / "s", header=HEADER) for _ in range(3)]
    assert [processes.finish(rank) for rank in ranks] == ["900\n"] * 3
    assert ints(tfsnap.load(tmp_path / "s")) == list(range(900))


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["kill", "raise", "cancel"])
def test_a_joined_job_can_leave_and_outlives_all_but_its_owners_cancel(ending, processes, tmp_path):
    path, last = tmp_path / "s", "job.cancel()" if ending == "cancel" else "raise RuntimeError"
    code = SAVE.format(2500) + f"print(flush=True)\nsys.stdin.readline()\n{last}"
    owner = processes.script(code, path, header=HEADER, stdin=-1)
    owner.stdout.readline()
    leaver = start(2500, path)
    leaver.cancel()
    with pytest.raises(tf.errors.CancelledError):
        leaver.wait()
    joined = start(2500, path)
    wait_until(lambda: joined.progress().elements)
    wait_until(lambda: (read_lease(str(path)) or {}).get("pid") == owner.pid, 1)
    owner.kill() if ending == "kill" else owner.stdin.close()
    if ending == "cancel":
        with pytest.raises(tf.errors.CancelledError, match="resume=True"):
            joined.wait(120)
    else:
        joined.wait(120)
        assert ints(tfsnap.load(path)) == list(range(2500))


def pipeline(data=(1, 2, 3), size=5, factor=2, seed=1):
    return Dataset.from_tensor_slices(list(data)).shuffle(size, seed).map(lambda n: n * factor)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (
            lambda: pipeline(data=(1, 2, 4)),
            r"step 1 \(`from_tensor_slices`\) differs in its data\.",
        ),
        (lambda: pipeline(size=6), r": step 2 \(`shuffle`\) differs in its buffer_size\."),
        (lambda: pipeline(factor=3), r": step 3 \(`map`\) differs in its function\."),
        (lambda: pipeline().take(9), "This one has from_tensor_slices, shuffle, map, take"),
    ],
)
def test_a_refusal_says_in_what_the_pipelines_differ(other, message, save):
    with pytest.raises(tf.errors.FailedPreconditionError, match=message):
        tfsnap.distributed_save(other(), save(pipeline()), resume=True)


@pytest.mark.parametrize("has_steps", [True, False])
def test_a_seed_that_is_drawn_anew_gets_a_hint(has_steps, save):
    tf.random.set_seed(1)
    try:
        path = save(pipeline(seed=None))
        if not has_steps:
            (path / "tfsnap/steps").unlink()
        with pytest.raises(tf.errors.FailedPreconditionError, match="pass `seed=`"):
            tfsnap.distributed_save(pipeline(seed=None), path, resume=True)
    finally:
        tf.random.set_seed(None)


@pytest.mark.parametrize("where", ["_base.clock.Clock.every", "_commit.start.ThreadJob"])
def test_ctrl_c_while_a_save_begins_leaves_no_owner(where, tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(f"npsnap.{where}", interrupted)
        with pytest.raises(KeyboardInterrupt):
            start(5, tmp_path / "s")
    assert read_lease(str(tmp_path / "s")) is None
    start(5, tmp_path / "s").wait(60)


@pytest.mark.parametrize("detach", [False, True])
def test_a_save_that_has_just_finished_is_not_taken_over(detach, tmp_path, monkeypatch):
    start(5, tmp_path / "s").wait(60)
    before, looks = contents(tmp_path / "s"), iter([False])
    monkeypatch.setattr("npsnap._commit.start.is_finished", lambda _: next(looks, True))
    dataset = Dataset.range(5).map(slowly)
    tfsnap.distributed_save(dataset, tmp_path / "s", resume=True, detach=detach).wait(60)
    assert contents(tmp_path / "s") == before


def test_a_running_job_says_that_it_keeps_its_max_errors(tmp_path, caplog):
    job = start(10**5, tmp_path / "s")
    tfsnap.distributed_save(
        Dataset.range(10**5).map(slowly), tmp_path / "s", resume=True, max_errors=3
    )
    job.cancel()
    assert "keeps its max_errors=0" in caplog.text
