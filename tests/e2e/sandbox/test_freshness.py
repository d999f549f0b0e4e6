"""Nothing that one job leaves reaches a later one, though executors keep namespaces and cgroups."""

import pytest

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


def on_every_lane(site, job):
    results = site.batch([job] * EXECUTORS, "--parallel", "1")
    assert [result["verdict"] for result in results] == ["ok"] * EXECUTORS, results
    return results


def test_no_file_process_or_ipc_object(served):
    on_every_lane(served, {"shell": LITTER})
    for result in on_every_lane(served, {"shell": LOOK}):
        assert set(result["stdout"].split()) <= {"bash", "cat"}


@pytest.mark.parametrize("use", NETWORK_USES.values(), ids=NETWORK_USES.keys())
def test_no_socket_port_state_or_counter(served, use):
    fresh = served.shell(NETWORK_LOOK)
    on_every_lane(served, {"argv": ["python3", "-S", "-c", use]})
    assert {result["stdout"] for result in on_every_lane(served, {"shell": NETWORK_LOOK})} \
        == {fresh}


def test_no_memory_peak_or_processor_time(served):
    heavy = on_every_lane(served, {"shell": "dd if=/dev/zero of=/dev/null bs=64M count=4"})
    light = on_every_lane(served, {"argv": ["true"]})
    assert min(result["usage"]["memory_peak_mib"] for result in heavy) >= 64
    assert max(result["usage"]["memory_peak_mib"] for result in light) < 32
    assert min(result["usage"]["cpu_ms"] for result in light) < \
        min(result["usage"]["cpu_ms"] for result in heavy)


def test_no_limit(served):
    on_every_lane(served, {"argv": ["true"], "limits": {"memory_mib": 32, "tasks": 1, "cpus": 1}})
    on_every_lane(served, {"shell": "dd if=/dev/zero bs=64M count=1 | wc -c"})


def test_jobs_at_the_same_time_share_nothing(served):
    holder = served.submit("touch /dev/shm/a /tmp/a a; echo made; sleep 100")
    served.await_output(holder, "made")
    assert set(served.shell(LOOK).split()) <= {"bash", "cat"}
    served.output("cancel", holder)
