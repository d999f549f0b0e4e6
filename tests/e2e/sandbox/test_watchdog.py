"""Memory and processors are held by whatever the host has, or the job is refused."""

import os

import pytest

PRELUDE = """import ctypes, mmap, os, socket, threading, time
libc = ctypes.CDLL(None, use_errno=True)
libc.shmat.restype = ctypes.c_void_p
MIB = 1 << 20
def fill(write):
    try:
        while write(bytes(4096)):
            pass
    except BlockingIOError:
        pass
"""
HOARDS = {
    "memfd": "fd = os.memfd_create('m')\nfor _ in range(600): os.write(fd, bytes(MIB))",
    "system-v": "for _ in range(75):\n at = libc.shmat(libc.shmget(0, 8 * MIB, 0o600), None, 0)\n"
                " ctypes.memset(at, 1, 8 * MIB); libc.shmdt(ctypes.c_void_p(at))",
    "shared-mapping": "m = mmap.mmap(-1, 600 * MIB)\nfor _ in range(600):\n"
                      " m.write(bytes(MIB)); m.madvise(mmap.MADV_DONTNEED)",
    "unix-sockets": "kept = []\nfor _ in range(450):\n kept += socket.socketpair()\n"
                    " for end in kept[-2:]: end.setblocking(False); fill(end.send)",
    "thread-of-a-zombie": "def hoard():\n time.sleep(0.2); b = b'x' * (300 * MIB); time.sleep(5)\n"
                          " os._exit(0)\nthreading.Thread(target=hoard).start()\n"
                          "libc.pthread_exit(None)",
}
TCP = ("server = socket.create_server(('127.0.0.1', 0)); kept = []\nfor _ in range(100):\n"
       " kept += [socket.create_connection(server.getsockname()), server.accept()[0]]\n"
       " for end in kept[-2:]: end.setblocking(False); fill(end.send)")


def run(site, code, *options):
    return site.result("--memory", "64M", *options, "--", "python3", "-c",
                       f"{PRELUDE}{code}\ntime.sleep(5)")


def uses_watchdog(site):
    return site.result("true")["enforced"]["memory"] == "watchdog"


@pytest.mark.parametrize("name", HOARDS)
def test_memory_outside_a_process_is_counted_or_prevented(served, name):
    result = run(served, HOARDS[name])
    if name == "memfd" and uses_watchdog(served):
        assert "Function not implemented" in result["stderr"]
    else:
        assert result["verdict"] == "memory_limit"


def test_the_watchdog_counts_tcp_buffers(served):
    if not uses_watchdog(served):
        pytest.skip("a cgroup holds this account's jobs")
    assert run(served, TCP)["verdict"] == "memory_limit"


def test_it_is_counted_in_a_held_sandbox_too(held):
    held.call("Acquire", limits={"memory_mib": 64})
    result = held.run(f"python3 - <<'END'\n{PRELUDE}{HOARDS['shared-mapping']}\ntime.sleep(5)\nEND")
    assert result.verdict == "memory_limit"


def test_ordinary_sharing_still_works(served):
    code = ("import multiprocessing as m\nwith m.Pool(2) as p: print(p.map(abs, [-1]))\n"
            "a, b = socket.socketpair(); a.setsockopt(1, socket.SO_SNDBUF, MIB); exit()")
    assert run(served, code)["stdout"] == "[1]\n"


def test_part_of_a_processor_is_held_or_refused(served):
    result = served.result("--cpus", "0.25", "true")
    if served.result("true")["enforced"]["cpus"] == "affinity":
        assert result["error"]["code"] == "sandbox.limits_unenforceable"
    else:
        assert result["verdict"] == "ok"


def test_a_job_cannot_widen_its_affinity(served):
    if served.result("true")["enforced"]["cpus"] != "affinity" or len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it needs several processors, and no cgroup for them")
    code = "import os\ntry: os.sched_setaffinity(0, range(64))\n" \
           "finally: print(len(os.sched_getaffinity(0)))"
    assert served.result("--cpus", "1", "--", "python3", "-c", code)["stdout"] == "1\n"
