"""What a job sees, as a probe inside the sandbox reports it."""

import ctypes
import json
import os
import re
from pathlib import Path

import pytest

from support.product import Site, descendants, wait_for

PROBE = Path(__file__).with_name("probe.py").read_bytes()
LANDLOCK_CREATE_RULESET = 444


@pytest.fixture(scope="session")
def seen(served):
    hidden = [served.home, served.state, served.state / "broker.sock", "/root", "/home", "/var/log",
              "/var/lib/dpkg", "/run", "/etc/shadow"]
    # gVisor has a /sys of its own.
    hidden += [] if served.isolation == "gvisor" else ["/sys/fs", "/sys/class"]
    return json.loads(served.output("run", "--env", "ADDED=1", "--cpus", "1", "--lang", "python",
                                    "-", *hidden, stdin=PROBE, env={"LEAK": "1"}))


def test_every_namespace_is_its_own(seen):
    assert len(seen["namespaces"]) == 7
    for name, identity in seen["namespaces"].items():
        assert identity != os.readlink(f"/proc/self/ns/{name}")
    assert set(seen["cgroups"]) == {"/"}


def test_the_network_is_a_working_loopback(seen):
    assert "lo" in seen["interfaces"]
    # Tunnel modules put a dead device in every namespace.
    assert not [name for name in seen["interfaces"] if name.startswith(("eth", "en", "wl"))]
    assert seen["loopback"] == "ok"


def test_the_root_holds_only_runtime_folders(seen):
    assert set(seen["listings"]["/"]) <= set(
        "bin sbin lib lib32 lib64 libx32 usr etc dev proc sys tmp var sandbox".split())
    assert not any(seen["host_paths"].values())


def test_the_users_and_hosts_are_made_up(seen):
    assert re.findall(r"^\w+", seen["passwd"], re.MULTILINE) == ["root", "sandbox", "nobody"]
    assert seen["hosts"] == "127.0.0.1 localhost sandbox\n::1 localhost\n"


def test_dev_is_minimal(seen):
    assert seen["listings"]["/dev"] == (
        "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero".split())


def test_three_folders_are_writable_and_in_memory(seen):
    assert seen["writes"] == {"/": "EROFS", "/usr": "EROFS", "/etc": "EROFS", "/dev": "EROFS",
                              "/sandbox": "ok", "/tmp": "ok", "/dev/shm": "ok"}
    assert seen["proc_write"] == "EROFS"
    assert seen["rename"] == "ok"
    assert seen["cwd"] == "/sandbox"
    assert seen["listings"]["/tmp"] == seen["listings"]["/dev/shm"] == []
    for path, kind, options in seen["mounts"]:
        assert "nosuid" in options
        assert kind == "tmpfs" or path not in ("/sandbox", "/tmp", "/dev/shm")


def test_proc_shows_only_the_job_which_is_not_pid_1(seen):
    assert seen["processes"] == [seen["pid"]] != [1]


def test_the_environment_is_built_from_nothing(seen):
    environment = dict(seen["environment"])
    assert environment.pop("PATH").endswith("/usr/bin:/sbin:/bin")
    assert environment == {
        "USER": "sandbox", "LOGNAME": "sandbox",
        "HOME": "/sandbox", "LANG": "C.UTF-8", "PYTHONUNBUFFERED": "1", "ADDED": "1",
        "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1",
        "RAYON_NUM_THREADS": "1", "GOMAXPROCS": "1", "PYTHON_CPU_COUNT": "1"}


def test_only_the_standard_descriptors_are_open(seen):
    assert seen["descriptors"] == [0, 1, 2]


def test_there_is_no_privilege(seen):
    status = seen["status"]
    assert {int(status[name], 16) for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")} \
        == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert status["Uid"].split() == status["Gid"].split() == ["1000"] * 4


def test_dangerous_calls_are_refused(served, seen):
    assert "ok" not in [*seen["calls"].values(), *seen["sockets"].values()]
    assert seen["calls"]["clone3"] == "ENOSYS"
    assert set(seen["clones"].values()) == {"EPERM"}
    if served.isolation != "gvisor":
        assert set(seen["calls"].values()) == {"EPERM", "ENOSYS"}
        assert set(seen["sockets"].values()) == {"ENOSYS"}


def test_init_cannot_be_traced_or_read(seen):
    assert seen["trace_init"] == "EPERM"
    assert seen["init_memory"] != "ok"


def test_a_job_cannot_end_init(served):
    assert served.shell("kill -KILL 1; kill -STOP 1; echo alive") == "alive\n"


def test_landlock_is_on_where_the_kernel_has_it(served):
    abi = ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    assert served.result("true")["enforced"]["files"] == ("landlock" if abi >= 2 else "mounts")


def test_signals_start_at_their_defaults(served):
    masks = served.output("run", "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")
    # The C library keeps signals 32 and 33 to itself.
    assert [int(mask, 16) & ~(3 << 31) for mask in masks.split()[1::2]] == [0, 0]


def test_on_the_host_a_job_is_not_root_and_has_none_of_its_groups(account):
    def sleeper():
        return [pid for pid in descendants(client.pid)
                if Path(f"/proc/{pid}/comm").read_text() == "sleep\n"]

    with Site(account) as site:
        is_root = account is None and os.geteuid() == 0
        client = site.start("run", "--shell", "echo; exec sleep 100",
                            **({"extra_groups": [0, 4]} if is_root else {}))
        client.stdout.readline()
        lines = Path(f"/proc/{wait_for(sleeper)[0]}/status").read_text().splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
    assert not is_root or status["Groups"] == []


def test_setsid_returns_the_new_session(served):
    """Debian's pg_ctlcluster fails if it returns 0."""
    code = """import ctypes, os
os.wait() if os.fork() else print(ctypes.CDLL(None).setsid() == os.getpid())"""
    assert served.output("run", "--", "python3", "-c", code) == "True\n"
