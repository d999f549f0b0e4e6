"""/bin/true, and one C program on 100 cases, beside go-judge.

Both are driven over HTTP by the same client, with the same limits and as many slots as cores.
go-judge must have been built with `-tags seccomp`. It keeps its defaults otherwise, so it has no
token, stores nothing, and reuses its containers.
"""

import http.client
import itertools
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import summary
from batch import CORES
from rig import ROUNDS, broker, free_port

TARGET = 1.2
START_SECONDS = 30
MEMORY_MIB = 256
TASKS = 64
SECONDS = 10
CONTROLLERS = ("cpu", "cpuacct", "cpuset", "memory", "pids")
# A short list of refusals is cheaper to check than Sandgate's long list of what is allowed.
SECCOMP = """
default_action: allow
syscalls: [{action: errno, names: [bpf, keyctl, add_key, perf_event_open, userfaultfd]}]
"""
COMPILE = ["/usr/bin/gcc", "-std=gnu17", "-O2", "-pipe", "-o", "main", "main.c", "-lm"]
# Each submission has its own number, so that Sandgate cannot reuse a compilation.
SUBMISSIONS = itertools.count()
PROGRAM = """#include <stdio.h>
int submission = %d;
int main(void) { long a, b; scanf("%%ld %%ld", &a, &b); printf("%%ld\\n", a + b); }
"""
CASES = [(f"{number} {number * 7}\n", f"{number * 8}\n") for number in range(100)]


class Client:
    """One connection that stays open."""

    def __init__(self, port: int, headers: dict[str, str]) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        self.headers = {"Content-Type": "application/json", **headers}

    def call(self, method: str, path: str, body: object = None) -> Any:
        self.connection.request(method, path, json.dumps(body).encode(), self.headers)
        response = self.connection.getresponse()
        answer = response.read()
        assert response.status == 200, answer
        return json.loads(answer or "null")

    def close(self) -> None:
        self.connection.close()


class Sandgate(Client):
    def __init__(self, port: int) -> None:
        super().__init__(port, {"Authorization": f"Bearer {os.environ['SANDGATE_TOKEN'].strip()}"})

    def execute(self, **job: object) -> Any:
        job["limits"] = {"memory_mib": MEMORY_MIB, "tasks": TASKS, "cpu_ms": SECONDS * 1000}
        result = self.call("POST", "/sandgate.v1.Jobs/Run", job)
        assert result["verdict"] == "ok", result
        return result

    def run_true(self) -> None:
        self.execute(argv=["/bin/true"])

    def run_cases(self) -> None:
        cases = [{"stdin": given, "expected_stdout": wanted} for given, wanted in CASES]
        result = self.execute(language="c", code=PROGRAM % next(SUBMISSIONS), cases=cases)
        assert result["passed"] == len(CASES)


class GoJudge(Client):
    def __init__(self, port: int) -> None:
        super().__init__(port, {})

    def execute(self, argv: list[str], stdin: str = "", **more: object) -> Any:
        files = [{"content": stdin}, *({"name": name, "max": 65536} for name in ("out", "err"))]
        command = {"args": argv, "env": ["PATH=/usr/bin:/bin"], "files": files, "procLimit": TASKS,
                   "cpuLimit": SECONDS * 10**9, "memoryLimit": MEMORY_MIB << 20, **more}
        result = self.call("POST", "/run", {"cmd": [command]})[0]
        assert result["status"] == "Accepted", result
        return result

    def run_true(self) -> None:
        self.execute(["/bin/true"])

    def run_cases(self) -> None:
        """As its manual does: the program stays in its file store, and each case is a request."""
        source = {"main.c": {"content": PROGRAM % next(SUBMISSIONS)}}
        built = self.execute(COMPILE, copyIn=source, copyOutCached=["main"])["fileIds"]["main"]
        for given, wanted in CASES:
            result = self.execute(["main"], given, copyIn={"main": {"fileId": built}})
            assert result["files"]["out"] == wanted
        self.call("DELETE", f"/file/{built}")


def own_cgroups() -> dict[Path, Path]:
    """Give the mount of each cgroup v1 hierarchy that go-judge uses, and our own cgroup in it."""
    found = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        if set(names.split(",")) & set(CONTROLLERS):
            found[Path("/sys/fs/cgroup", names)] = Path("/sys/fs/cgroup", names, path[1:])
    return found


def await_port(port: int, server: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    sys.exit("go-judge did not start.")


@contextmanager
def go_judge() -> Iterator[int]:
    """Serve on loopback, and give the port.

    With cgroup v1, go-judge makes its groups at the top of each hierarchy. So it gets a mount
    namespace in which the top is our own cgroup.
    """
    port, prefix, cgroups = free_port(), f"go-judge-{os.getpid()}", own_cgroups()
    mounts = "".join(f"mount --bind {own} {top}; " for top, own in cgroups.items())
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        Path(folder, "seccomp.yaml").write_text(SECCOMP)
        command = (f"go-judge -http-addr=127.0.0.1:{port} -parallelism={CORES} -pre-fork={CORES} "
                   f"-cgroup-prefix={prefix} -dir={folder}/files -no-fallback -silent -release")
        server = subprocess.Popen(["unshare", "--mount", "--propagation=private", "sh", "-ec",
                                   f"{mounts}exec {command}"], cwd=folder)
        try:
            await_port(port, server)
            yield port
        finally:
            server.terminate()
            server.wait()
            for own in cgroups.values():
                for group, _, _ in os.walk(own / prefix, topdown=False):
                    os.rmdir(group)


def series(connect: Callable[[], Client], work: str, count: int, in_flight: int) -> list[float]:
    """Give the seconds that each piece of work took."""
    def on_one_connection(_: int) -> list[float]:
        times = [time.monotonic()]
        with closing(connect()) as client:
            for _ in range(count // in_flight):
                getattr(client, work)()
                times.append(time.monotonic())
        return [after - before for before, after in itertools.pairwise(times)]

    with ThreadPoolExecutor(in_flight) as pool:
        return [seconds for part in pool.map(on_one_connection, range(in_flight))
                for seconds in part]


def latency_and_rate(connect: Callable[[], Client], work: str, count: int) -> tuple[float, float]:
    latency = statistics.median(series(connect, work, count // 4, 1))
    started = time.monotonic()
    finished = len(series(connect, work, count, 4 * CORES))
    return latency * 1000, finished / (time.monotonic() - started)


def compare(name: str, work: str, count: int, our_port: int, their_port: int) -> list[bool]:
    rounds = [(*latency_and_rate(lambda: Sandgate(our_port), work, count),
               *latency_and_rate(lambda: GoJudge(their_port), work, count)) for _ in range(ROUNDS)]
    our_ms, our_rate, their_ms, their_rate = (
        float(statistics.median(figures)) for figures in zip(*rounds))
    print(f"{name}: Sandgate {our_ms:.2f} ms and {our_rate:.1f}/s, "
          f"go-judge {their_ms:.2f} ms and {their_rate:.1f}/s")
    return [summary.compare(f"{name}, latency", "go-judge", their_ms / our_ms, TARGET),
            summary.compare(f"{name}, rate", "go-judge", our_rate / their_rate, TARGET)]


def run() -> list[bool]:
    if shutil.which("go-judge") is None or os.geteuid() != 0:
        print("go-judge is left out, since it is not on PATH or this is not root")
        return []
    our_port = free_port()
    with broker(f"listen: {{http: '127.0.0.1:{our_port}'}}"), go_judge() as their_port:
        with closing(GoJudge(their_port)) as client:
            status = client.execute(["/bin/grep", "Seccomp:", "/proc/self/status"])["files"]["out"]
            version = client.call("GET", "/version")["buildVersion"]
        if status.split() != ["Seccomp:", "2"]:
            print("go-judge is left out, since it was built without '-tags seccomp'")
            return []
        print(f"go-judge {version}, with cgroups and a short seccomp list; both over HTTP, "
              f"with {4 * CORES} connections for the rate")
        return [*compare("/bin/true", "run_true", 400 * CORES, our_port, their_port),
                *compare("C on 100 cases", "run_cases", 4 * CORES, our_port, their_port)]
