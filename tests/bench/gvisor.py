"""gVisor: a job against 'runsc run', a fork against a bare checkpoint, and an idle sandbox."""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from held import host_used_mib
from rig import BUILD, broker, judge, measure, sandgate

CLONE_NEWNS = 0x20000
LATENCY_TARGET = 0.25
FORK_TARGET = 1.3
JOBS = 12
# So many, that the few sandboxes which were started ahead hardly count.
RATE_JOBS = 100
ROUNDS = 3
FORKS = 5
IDLE_COUNT = 10
# This is long enough for the worker to start the next sandbox.
PAUSE_SECONDS = 0.4
GVISOR = "execution: {isolation: gvisor}\n"
FILL = "import os; kept = os.urandom(100_000_000)"
# Debian 12's runsc cannot by itself save the one TCP socket that this kernel would open.
KERNEL = ("import ipykernel.iostream, ipykernel.kernelapp\n"
          "ipykernel.iostream.IOPubThread._setup_pipe_in = lambda self: None\n"
          "ipykernel.kernelapp.launch_new_instance()")
# This is a Jupyter kernel with its client, as in Sandgate. It runs a cell for each line of input.
NOTEBOOK = f"""
import sys, jupyter_client
manager = jupyter_client.KernelManager(transport="ipc", connection_file="/tmp/kernel.json")
manager.kernel_spec.argv[1:3] = ["-c", {KERNEL!r}]
manager.start_kernel(extra_arguments=["--HistoryManager.enabled=False"])
client = manager.client()
client.start_channels(hb=False)
client.wait_for_ready()
client.execute_interactive({FILL!r})
for _ in sys.stdin:
    client.execute_interactive("print(len(kept))")
    sys.stdout.flush()
"""


class Runsc:
    """Runs one program with the host's /usr, as Sandgate does, and with no cgroup or network."""

    def __init__(self, folder: Path, argv: list[str]) -> None:
        self.folder = folder
        self.command = [os.environ.get("SANDGATE_RUNSC", "runsc"), f"--root={folder}/state",
                        "--network=none", "--ignore-cgroups", "--overlay2=none"]
        for name in ("usr", "tmp", "dev", "proc", "sys"):
            (folder / "root" / name).mkdir(parents=True)
        for name in ("bin", "lib", "lib64"):
            (folder / "root" / name).symlink_to(f"usr/{name}")
        (folder / "config.json").write_text(json.dumps({
            "ociVersion": "1.0.0", "root": {"path": "root"}, "linux": {},
            "process": {"args": argv, "cwd": "/", "user": {"uid": 0, "gid": 0},
                        "env": ["PYDEVD_DISABLE_FILE_VALIDATION=1", "HOME=/tmp"]},
            "mounts": [{"destination": "/usr", "source": "/usr", "type": "bind",
                        "options": ["rbind", "ro"]}]}))

    def call(self, *arguments: str) -> None:
        subprocess.run([*self.command, *arguments], cwd=self.folder, check=True,
                       stdin=subprocess.DEVNULL)

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        """Returns once the program has answered a line."""
        process = subprocess.Popen([*self.command, *arguments], cwd=self.folder, bufsize=0,
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                   stderr=subprocess.STDOUT)
        assert process.stdin is not None and process.stdout is not None
        process.stdin.write(b"\n")
        answer = process.stdout.readline()
        assert answer == b"100000000\n", answer + process.communicate()[0]
        return process


@contextmanager
def bare(argv: list[str]) -> Iterator[Runsc]:
    """A later runsc leaves a mount in its state folder, so we take mounts of our own first."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNS) != 0:
        sys.exit("The benchmark of gVisor needs root.")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        try:
            yield Runsc(Path(folder), argv)
        finally:
            subprocess.run(["umount", f"{folder}/state/null-netns"], stderr=subprocess.DEVNULL)


def compare_jobs() -> list[bool]:
    def time_bare(number: int) -> float:
        started = time.monotonic()
        runsc.call("run", f"job{number}")
        return (time.monotonic() - started) * 1000

    def time_ours() -> float:
        time.sleep(PAUSE_SECONDS)
        return measure("run", 1, 1, ["/bin/true"])[0]

    def rates() -> tuple[float, float]:
        our_rate = measure("run", RATE_JOBS, cores, ["/bin/true"])[1]
        time.sleep(2 * PAUSE_SECONDS)
        started = time.monotonic()
        count = len(list(pool.map(time_bare, range(RATE_JOBS))))
        return our_rate, count / (time.monotonic() - started)

    cores = len(os.sched_getaffinity(0))
    ours = statistics.median(time_ours() for _ in range(JOBS))
    time.sleep(PAUSE_SECONDS)
    with bare(["/bin/true"]) as runsc, ThreadPoolExecutor(cores) as pool:
        theirs = statistics.median(map(time_bare, range(JOBS)))
        rounds = [rates() for _ in range(ROUNDS)]
    our_rate = statistics.median(pair[0] for pair in rounds)
    their_rate = statistics.median(pair[1] for pair in rounds)
    print(f"a job under gVisor {ours:.1f} ms, runsc run {theirs:.0f} ms; "
          f"{our_rate:.1f} and {their_rate:.1f} jobs/s")
    return [judge("gVisor job, times runsc run's latency", f"{ours / theirs:.2f}",
                  f"<= {LATENCY_TARGET}", ours <= LATENCY_TARGET * theirs),
            judge("gVisor jobs, times runsc run's rate", f"{our_rate / their_rate:.2f}", ">= 1",
                  our_rate >= their_rate)]


def cell(key: str, code: str) -> None:
    subprocess.run([BUILD / "sandgate", "run", f"--sandbox={key}", "--session=main",
                    "--lang=python", "-"], input=code.encode(), check=True, capture_output=True)


def time_fork(key: str) -> float:
    """Includes the fork's first cell, so that no work can hide after the call."""
    started = time.monotonic()
    sandgate("sandbox", "fork", "notebook", key)
    cell(key, "assert len(kept) == 100_000_000")
    taken = time.monotonic() - started
    sandgate("sandbox", "release", key)
    cell("notebook", "pass")
    return taken


def time_bare_forks() -> list[float]:
    times = []
    with bare(["/usr/bin/python3", "-c", NOTEBOOK]) as runsc:
        process = runsc.start("run", "copy0")
        for number in range(FORKS):
            image = f"--image-path=image{number}"
            started = time.monotonic()
            runsc.call("checkpoint", image, f"copy{number}")
            earlier, process = process, runsc.start("restore", image, f"copy{number + 1}")
            times.append(time.monotonic() - started)
            earlier.communicate()
        process.communicate()
    return times


def compare_forks() -> list[bool]:
    sandgate("sandbox", "acquire", "--profile=roomy", "notebook")
    cell("notebook", FILL)
    ours = statistics.median(time_fork(f"fork{number}") for number in range(FORKS))
    theirs = statistics.median(time_bare_forks())
    print(f"a fork of a notebook with 100 MB {ours:.2f} s, runsc checkpoint and restore "
          f"{theirs:.2f} s")
    return [judge("gVisor fork, times runsc's", f"{ours / theirs:.2f}", f"<= {FORK_TARGET}",
                  ours <= FORK_TARGET * theirs)]


def weigh_idle() -> list[bool]:
    before = host_used_mib()
    for number in range(IDLE_COUNT):
        measure("run", 1, 1, ["/bin/true"], sandbox=f"idle{number}")
    print(f"each of {IDLE_COUNT} idle gVisor sandboxes "
          f"{(host_used_mib() - before) / IDLE_COUNT:.0f} MiB")
    return []


def run() -> list[bool]:
    verdicts = []
    for part in (weigh_idle, compare_jobs, compare_forks):
        with broker(GVISOR):
            verdicts += part()
    return verdicts
