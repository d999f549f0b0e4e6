"""What the jobs of a held sandbox share, and what still holds each of them."""

import concurrent.futures

import pytest

from support.held import Held
from support.product import wait_for

RUNNING = "cat /proc/[0-9]*/comm 2>/dev/null | grep -c ^{} || true"


def test_files_outlast_a_job_and_its_folder_and_variables_do_not(held):
    held.call("Acquire", env={"A": "1", "B": "2"})
    held.shell("echo x > f; echo y > /tmp/g; mkdir d; cd d; export C=3")
    assert held.shell("cat f /tmp/g; pwd; echo $A $B $C.", env={"B": "own"}) \
        == "x\ny\n/sandbox\n1 own .\n"
    assert Held(held.site).shell("ls -A . /tmp") == ".:\n\n/tmp:\n"


def test_a_job_has_no_more_rights_than_in_a_sandbox_of_its_own(held):
    probe = """grep -E '^(Cap|NoNewPrivs|Seccomp:|Uid|Gid)' /proc/self/status; ls /proc/self/fd /
        cat /proc/self/cgroup | cut -d: -f3 | sort -u; hostname; cut -d: -f1 /proc/net/dev
        for try in 'unshare -U true' 'touch /x' 'touch /usr/x' 'ls /proc/1' 'strace -p 1'; do
            timeout 5 $try 2>/dev/null >&2 && echo "could $try"
        done; true"""
    assert held.shell(probe) == held.site.shell(probe)
    assert held.shell(RUNNING.format("sandgate")) == "0\n"


def test_a_background_child_lives_on_and_its_output_is_dropped(held):
    assert held.shell("(until [ -e go ]; do sleep 0.02; done; head -c 30M /dev/zero; echo >&2"
                      " && touch wrote; exec sleep 99) & echo done") == "done\n"
    held.shell("touch go")
    held.await_file("wrote")
    wait_for(lambda: held.shell(RUNNING.format("sleep")) == "1\n")
    held.shell("kill $(grep -l ^sleep /proc/[0-9]*/comm | cut -d/ -f3)")
    wait_for(lambda: held.shell(RUNNING.format("sleep")) == "0\n")


def test_a_cancel_reaches_a_child_in_its_own_session_and_no_other_job(held):
    held.shell("tail -f /dev/null &")
    job_id = held.submit("setsid sh -c 'while echo >> f; do sleep 0.01; done' & sleep 99")
    held.await_file("f")
    assert held.caller.call("Jobs/Cancel", job_id=job_id).state in ("running", "finished")
    assert held.result_of(job_id).verdict == "cancelled"
    held.shell('size=$(wc -c < f); sleep 0.3; [ "$size" = "$(wc -c < f)" ]')
    assert held.shell(RUNNING.format("tail")) == "1\n"


def test_a_limit_ends_the_whole_job_and_the_sandbox_still_works(held):
    held.call("Acquire", limits={"memory_mib": 128})
    hog = "sleep 99 & python3 -c \"import time; b = b'x' * (512 << 20); time.sleep(9)\""
    assert held.run(hog).verdict == "memory_limit"
    assert held.run("setsid sleep 99 & sleep 99", limits={"wall_ms": 300}).verdict == "wall_limit"
    wait_for(lambda: held.shell(RUNNING.format("sleep")) == "0\n")
    refusal = held.caller.refusal("Jobs/Run", sandbox=held.key, argv=["true"],
                                  limits={"memory_mib": 256})
    assert (refusal.target, refusal.category) == ("memory_mib", "denied")


def test_jobs_share_the_memory_limit(held):
    held.call("Acquire", limits={"memory_mib": 160})
    hog = "python3 -c \"import time; b = b'x' * (100 << 20); open('{}', 'w'); time.sleep(15)\""
    first = held.submit(hog.format("first"))
    held.await_file("first")
    second = held.submit(hog.format("second"))
    ended = wait_for(lambda: [status.result for job_id in (first, second) if (
        status := held.caller.call("Jobs/Get", job_id=job_id)).state == "finished"])
    has_cgroup = ended[0].enforced.memory != "watchdog"
    assert ended[0].verdict == ("memory_limit" if has_cgroup else "lost")
    assert wait_for(lambda: held.run("true").verdict == "ok")


def test_jobs_run_side_by_side_and_take_no_slot(held):
    waiting = [held.submit(f"touch {n}; until [ -e go ]; do sleep 0.05; done") for n in range(6)]
    for n in range(6):
        held.await_file(n)
    assert held.site.shell("echo free") == "free\n"
    held.shell("touch go")
    assert {held.result_of(job_id).verdict for job_id in waiting} == {"ok"}


def test_a_background_job_has_no_wall_limit_live_input_and_signals(held):
    job_id = held.submit("trap 'echo bye; exit 3' TERM; read line; echo $line; touch up;"
                         " while :; do sleep 0.05; done", background=True, stdin_open=True)
    held.caller.call("Jobs/Write", job_id=job_id, data=b"hello\n")
    held.await_file("up")
    held.caller.call("Jobs/Signal", job_id=job_id, signal=15)
    output, result = held.caller.read_all(job_id)
    assert (output, result.exit_code, result.limits.wall_ms) == (b"hello\nbye\n", 3, 0)


def test_stop_ends_everything_and_keeps_the_files(held):
    held.shell("echo kept > f; touch /tmp/gone; tail -f /dev/null &")
    job_id = held.submit("touch up; sleep 99", background=True)
    held.await_file("up")
    assert held.call("Stop").state == "stopped"
    assert held.result_of(job_id).verdict == "cancelled"
    assert held.shell("cat f; ls /tmp;" + RUNNING.format("tail")) \
        == ("kept\ngone\n1\n" if held.site.isolation == "gvisor" else "kept\n0\n")
    assert held.state == "running"


def test_ten_acquisitions_at_once_make_one_sandbox(held):
    callers = [Held(held.site, key=held.key) for _ in range(10)]
    with concurrent.futures.ThreadPoolExecutor(10) as pool:
        acquired = pool.map(lambda caller: caller.call("Acquire"), callers)
        assert len({made.created_at for made in acquired}) == 1
    assert [int(caller.shell("echo x >> n; wc -l < n")) for caller in callers] == [*range(1, 11)]


def test_code_leaves_nothing_behind_and_finds_modules_in_its_folder(held):
    held.shell("echo 'x = 42' > module.py")
    result = held.caller.call("Jobs/Run", sandbox=held.key, language="python",
                              code="import module; print(module.x)")
    assert result.stdout == "42\n"
    wait_for(lambda: held.shell("ls -A /tmp") == "")
    assert "main.py" not in held.shell("ls")


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_a_job_that_signals_everything_escapes_nothing(held, signal):
    result = held.run(f"kill -{signal} -1; sleep 99", limits={"wall_ms": 500})
    assert result.verdict in ("wall_limit", "lost")
    assert wait_for(lambda: held.run("true").verdict == "ok")
