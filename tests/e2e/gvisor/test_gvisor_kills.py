"""A worker that is killed never leaves a gVisor sandbox with memory that does not fit its files."""

import contextlib
import os
import signal
import time
from pathlib import Path

import pytest

from support.gvisor import count, counter_start, needs_gvisor, worker_await
from support.held import Held, folders_of
from support.product import ROLES, descendants, wait_for

pytestmark = needs_gvisor

# A step has begun once one of these paths exists in a sandbox's folder.
SAVING = ["saving/files", "saving/checkpoint.img", "saving/version"]
STEPS = {
    "Stop": [*SAVING, "stopped.new", "checkpoints/stopped.memory/version"],
    "Checkpoint": [*SAVING, "memory.new", "checkpoints/2.memory", "checkpoints/2.d",
                   "checkpoints/2"],
    "Restore": ["stopped.new", "home.new", "checkpoints/stopped.memory/version"],
    "Fork": [*SAVING, "checkpoints/2.memory", "checkpoints/2", "base.new", "bases",
             "stopped.new", "home.new", "checkpoints/stopped.memory/version"],
    "Acquire": ["saving/checkpoint.img"],
}
QUICK_STEPS = [("Checkpoint", "saving/checkpoint.img"), ("Restore", "home.new")]
SUMMARY = "cat many/* | uniq -c"


def worker_kill(site, worker, step, with_children):
    """Kills at that step, or just after the call if the step was too short to see."""
    deadline = time.monotonic() + 10
    while not any(site.state.glob(f"held/*/s_*/{step}")) and time.monotonic() < deadline:
        pass
    for pid in [worker.pid, *(descendants(worker.pid) if with_children else [])]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def assert_whole(held, first, summary):
    """The counter's memory agrees with its file, or it is gone and the first result says so."""
    assert first.stdout == summary
    result = count(held)
    assert (result.verdict == "failed") == bool(first.processes_lost), (first, result)
    assert result.verdict == "failed" or len(set(result.stdout.split())) == 1, result


@pytest.mark.parametrize("with_children", [False, True], ids=["worker", "host"])
@pytest.mark.parametrize("method, step", [(method, step) for method, steps in STEPS.items()
                                          for step in steps])
def test_a_kill_at_any_step_leaves_the_sandbox_whole(site, request, method, step, with_children):
    is_quick = with_children and (method, step) in QUICK_STEPS
    if not is_quick and not request.config.getoption("full"):
        pytest.skip("--full kills at every step")
    site.serve(ROLES + "bounds: {lease: 2s}", slots=0)
    worker = worker_await(site)
    held, fork = counter_start(site), Held(site)
    summary = held.shell("mkdir many; for n in $(seq 200); do echo same > many/$n; done;" + SUMMARY)
    held.call("Checkpoint")
    assert count(held).stdout == "0 0"
    if method == "Acquire":
        held.call("Stop")
        wait_for(lambda: any(site.state.glob("held/*/s_*/checkpoints/stopped.memory/version")))

    fields = {"new_sandbox": fork.key} if method == "Fork" else {}
    site.caller().send(f"Sandboxes/{method}", sandbox=held.key, **fields)
    worker_kill(site, worker, step, with_children)
    worker_await(site)

    assert_whole(held, held.run(SUMMARY), summary)
    if fork.state is not None and (first := fork.run(SUMMARY)).verdict != "error":
        assert_whole(fork, first, summary)
    held.call("Restore")
    assert held.shell(SUMMARY) == summary
    assert count(held).stdout in ("0 0", "1 1")


def lock_holders(path):
    """The processes that have a lock on the path, and then those that wait for it."""
    lines = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
    return [int(words[-4]) for words in lines if words[-3].endswith(f":{path.stat().st_ino}")]


def test_a_restore_waits_for_a_save_that_has_outlived_its_worker(site):
    site.serve(ROLES + "bounds: {lease: 2s}", slots=0)
    worker = worker_await(site)
    held = counter_start(site)
    held.call("Checkpoint")
    assert [count(held).stdout for _ in range(2)] == ["0 0", "1 1"]
    saving = folders_of(site)[0] / "saving"
    [supervisor] = set(lock_holders(saving)) & set(descendants(worker.pid))

    held.shell("head -c 100M /dev/urandom > /tmp/slow-to-save")
    held.call("Stop")
    wait_for((saving / "files").exists)
    os.kill(supervisor, signal.SIGSTOP)
    try:
        os.kill(worker.pid, signal.SIGKILL)
        worker_await(site)
        restorer = Held(site, key=held.key)
        restorer.caller.send("Sandboxes/Restore", sandbox=held.key)
        wait_for(lambda: len(lock_holders(saving)) == 2)
    finally:
        os.kill(supervisor, signal.SIGCONT)
    assert count(held).stdout == "0 0"
