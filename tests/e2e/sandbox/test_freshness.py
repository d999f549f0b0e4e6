"""Nothing that one job leaves reaches a later one, though executors keep namespaces and cgroups."""

import platform

import pytest

CLONE_NUMBER = 56 if platform.machine() == "x86_64" else 220
# Two slots have four executors, which take turns.
EXECUTORS = 4

LITTER = """
touch /sandbox/a /tmp/a /dev/shm/a; ipcmk -M 4096; ipcmk -Q; ipcmk -S 1; setsid sleep 100 &
"""
LOOK = """
find /sandbox /tmp /dev/shm -mindepth 1; tail -qn +2 /proc/sysvipc/*; cat /proc/[0-9]*/comm
"""
SERVER = "import socket; s = socket.create_server(('127.0.0.1', 8000)); "
NETWORK_USES = {
    "time-wait": SERVER + "c = socket.create_connection(s.getsockname()); s.accept()[0].close()",
    "refused": "import socket; socket.socket().connect_ex(('127.0.0.1', 9))",
    "datagram": "import socket; socket.socket(type=2).sendto(b'x', ('127.0.0.1', 9))",
    "socket-in-flight": "import socket; a, b = socket.socketpair(); s = socket.socket(1); "
                        "s.bind('\\0kept'); s.listen(); "
                        "socket.send_fds(a, [b'x'], [a.fileno(), b.fileno(), s.fileno()])",
}
NETWORK_LOOK = """
cd /proc/net; tail -qn +2 tcp udp; grep @ unix; grep -E '^(Ip|Tcp|Udp):' snmp; grep lo: dev
"""
# The flags are CLONE_PARENT and SIGCHLD, so the new process is not a descendant of the program.
SIBLING = f"""
import ctypes, time
if ctypes.CDLL(None).syscall({CLONE_NUMBER}, 0x8011, 0, 0, 0, 0) == 0:
    time.sleep(100)
"""
PID_USES = {
    "none": {"argv": ["true"]},
    "children": {"shell": "for n in 1 2 3 4 5; do /bin/true; done"},
    "thread": {"argv": ["python3", "-S", "-c", "import threading; threading.Thread().start()"]},
    "sibling": {"argv": ["python3", "-S", "-c", SIBLING]},
    "refused-fork": {"shell": "/bin/true; /bin/true", "limits": {"tasks": 1}},
    "timeout": {"argv": ["sleep", "100"], "limits": {"wall_ms": 50}},
}
PID_LOOK = """
read -r _ _ _ _ last < /proc/loadavg; cd /proc; echo $$ $last [0-9]*; (echo $BASHPID)
"""


def own_processes(site):
    return {"bash", "cat", *(["init"] if site.isolation == "gvisor" else [])}


def on_every_lane(site, job):
    results = site.batch([job] * EXECUTORS, "--parallel", "1")
    assert [result["verdict"] for result in results] == ["ok"] * EXECUTORS, results
    return results


def test_no_file_process_or_ipc_object(served):
    on_every_lane(served, {"shell": LITTER})
    for result in on_every_lane(served, {"shell": LOOK}):
        assert set(result["stdout"].split()) <= own_processes(served)


@pytest.mark.parametrize("use", NETWORK_USES.values(), ids=NETWORK_USES.keys())
def test_no_socket_port_state_or_counter(served, use):
    fresh = served.shell(NETWORK_LOOK)
    on_every_lane(served, {"argv": ["python3", "-S", "-c", use]})
    assert {result["stdout"] for result in on_every_lane(served, {"shell": NETWORK_LOOK})} \
        == {fresh}


@pytest.mark.parametrize("use", PID_USES.values(), ids=PID_USES.keys())
def test_no_process_id(served, use):
    fresh = served.shell(PID_LOOK) if served.isolation == "gvisor" else "2 2 2\n3\n"
    served.batch([use] * EXECUTORS, "--parallel", "1")
    assert {result["stdout"] for result in on_every_lane(served, {"shell": PID_LOOK})} == {fresh}


def test_no_change_to_init(served):
    """An init process can serve several jobs, so no job may slow it down or limit it."""
    for change in ("renice -n 19 -p 1", "taskset -p 1 1", "chrt --idle -p 0 1", "ionice -c 3 -p 1",
                   "prlimit --pid 1 --nofile=0"):
        assert "not permitted" in served.shell(f"{change} 2>&1 || true").lower(), change


def test_no_memory_peak_or_processor_time(served):
    heavy = on_every_lane(served, {"shell": "dd if=/dev/zero of=/dev/null bs=64M count=4"})
    light = on_every_lane(served, {"argv": ["true"]})
    assert min(result["usage"]["memory_peak_mib"] for result in heavy) >= 60
    assert max(result["usage"]["memory_peak_mib"] for result in light) < 32
    assert min(result["usage"]["cpu_ms"] for result in light) < \
        min(result["usage"]["cpu_ms"] for result in heavy)


def test_no_limit(served):
    look = {"shell": "head -1 /proc/meminfo; stat -f -c '%b %c' ."}
    fresh = {result["stdout"] for result in on_every_lane(served, look)}
    for limits in {"memory_mib": 32}, {"disk_mib": 1}:
        assert fresh.isdisjoint(
            result["stdout"] for result in on_every_lane(served, {**look, "limits": limits}))
        assert {result["stdout"] for result in on_every_lane(served, look)} == fresh

    on_every_lane(served, {"argv": ["true"], "limits": {"memory_mib": 32, "tasks": 1, "cpus": 1}})
    on_every_lane(served, {"shell": "dd if=/dev/zero bs=64M count=1 | wc -c"})


def test_jobs_at_the_same_time_share_nothing(served):
    holder = served.submit("touch /dev/shm/a /tmp/a a; echo made; sleep 100")
    served.await_output(holder, "made")
    assert set(served.shell(LOOK).split()) <= own_processes(served)
    served.output("cancel", holder)
