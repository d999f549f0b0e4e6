"""Each limit gives its own verdict and exit code, and the whole tree ends."""

import os
import signal

import pytest

from support.product import descendants, is_alive

SPIN = "while :; do :; done"
HOG = "dd if=/dev/zero of=/dev/null bs=512M count=8"


@pytest.mark.parametrize("option, value, text, verdict, exit_code", [
    ("--timeout", "300ms", "sleep 100", "wall_limit", 124),
    ("--cpu-time", "300ms", SPIN, "cpu_limit", 124),
    ("--cpu-time", "300ms", f"({SPIN}) & sleep 100", "cpu_limit", 124),
    ("--memory", "64M", HOG, "memory_limit", 137),
    ("--memory", "64M", f"{HOG}; exit 0", "memory_limit", 137),
    ("--tasks", "8", "for i in $(seq 20); do sleep 100 & done; wait", "task_limit", 137),
    ("--disk", "2M", "head -c 1M /dev/zero | tee a /tmp/b > /dev/shm/c", "disk_limit", 137),
    ("--max-output", "1K", "yes", "output_limit", 137),
])
def test_a_limit_is_named(served, option, value, text, verdict, exit_code):
    done = served.command("run", option, value, "--shell", text)
    assert done.returncode == exit_code
    assert f"({option}). [{verdict}]" in done.err.splitlines()[-1]


def test_a_job_exactly_at_its_limits_is_ok(served):
    result = served.result("--disk", "1M", "--max-output", "1K", "--shell",
                           "head -c 1M /dev/zero > a; head -c 1K a")
    assert (result["verdict"], result["stdout_size"]) == ("ok", 1024)


def test_memory_limit_spares_the_neighbour(served):
    neighbour = served.submit("echo here; sleep 100")
    served.await_output(neighbour, "here")
    result = served.result("--memory", "128M", "--", "python3", "-c", "b=b'x'*(512<<20)")
    assert result["verdict"] == "memory_limit"
    assert "exit_code" not in result
    assert served.listing("cancel", neighbour)[0]["result"]["verdict"] == "cancelled"


def test_address_space_is_not_limited(served):
    code = "import mmap; mmap.mmap(-1, 8 << 30, flags=mmap.MAP_PRIVATE, prot=0)"
    assert served.result("--memory", "64M", "python3", "-c", code)["verdict"] == "ok"


def test_a_program_that_kills_itself_did_not_hit_a_limit(served):
    result = served.result("--shell", "kill -KILL $$")
    assert (result["verdict"], result["signal"]) == ("signaled", signal.SIGKILL)
    assert served.command("run", "--shell", "kill -SEGV $$").returncode == 128 + signal.SIGSEGV
    assert served.result("--shell", "exit 137")["verdict"] == "failed"


def test_the_stack_can_be_set(served):
    assert served.shell("ulimit -s") == "8192\n"
    assert served.shell("ulimit -s", "--stack", "64M") == "65536\n"


def test_pools_are_sized_by_the_job_and_not_the_host(served):
    assert served.output("run", "--cpus", "1", "nproc") == "1\n"
    product = "import numpy; a = numpy.ones((200, 200)); print((a @ a)[0, 0])"
    assert served.output("run", "--cpus", "1", "--tasks", "2", "python3", "-c", product) \
        == "200.0\n"


def test_a_grandchild_that_holds_the_pipe_does_not_outlast_the_limit(served):
    result = served.result("--timeout", "1s", "--shell", "sh -c 'sleep 20; echo late' | cat")
    assert (result["verdict"], result["stdout"]) == ("wall_limit", "")


def test_a_background_child_does_not_keep_the_job(served):
    result = served.result("--timeout", "50s", "--shell", "sleep 60 & echo done")
    assert (result["verdict"], result["exit_code"], result["stdout"]) == ("ok", 0, "done\n")


def test_cancel_ends_children_that_left_the_session(account_site):
    broker = account_site.serve()
    job_id = account_site.submit("setsid sh -c 'trap \"\" TERM; echo $$; sleep 100' & sleep 100")
    account_site.await_output(job_id, "\n")
    tree = [pid for pid in descendants(broker.pid) if "sandgate" not in name_of(pid)]
    assert len(tree) >= 2
    account_site.output("cancel", job_id)
    assert not any(map(is_alive, tree))
    assert account_site.command("wait", job_id).returncode == 130


def name_of(pid):
    with open(f"/proc/{pid}/comm") as file:
        return file.read()


def test_usage_covers_the_whole_tree(served):
    result = served.result("--shell", "(dd if=/dev/zero of=/dev/null bs=40M count=1); true")
    assert 40 <= result["usage"]["memory_peak_mib"] < 80
    assert result["usage"]["cpu_ms"] > 0 and result["usage"]["wall_ms"] > 0


def test_the_result_says_what_held_the_limits(served):
    enforced = served.result("true")["enforced"]
    held_by = (enforced["memory"], enforced["tasks"])
    assert held_by in ([("cgroup2", "gvisor"), ("cgroup1", "gvisor")]
                       if served.isolation == "gvisor" else
                       [("cgroup2", "cgroup2"), ("cgroup1", "cgroup1"), ("watchdog", "rlimit")])
    assert enforced["memory"] == os.environ.get("SANDGATE_EXPECTED_CGROUP", enforced["memory"])
    report = served.output("doctor")
    assert ("no cgroup" in report) == (enforced["memory"] == "watchdog")
    assert "verdict ok" in report


def test_limits_never_lapse_in_silence(account_site):
    done = account_site.command("run", "--json", "true")
    has_cgroup = '"watchdog"' not in done.out
    assert done.err.count("No cgroup can be used") == (0 if has_cgroup else 1)

    account_site.write(account_site.config, "schema_version: 1")
    strict = account_site.result("echo", "ran")
    if has_cgroup:
        assert strict["stdout"] == "ran\n"
    else:
        assert (strict["error"]["code"], strict["stdout"]) == ("sandbox.limits_unenforceable", "")
