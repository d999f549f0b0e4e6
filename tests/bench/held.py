"""Held sandboxes: a command in one, making one, keeping many, a checkpoint and a fork."""

import os
import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

from jupyter_client.manager import start_new_kernel

import summary
from rig import BUBBLEWRAP, ROUNDS, broker, judge, measure, sandgate

COMMAND_TARGET = 0.5
SESSION_TARGET = 1.2
CELL_TARGET_MS = 5
IDLE_COUNT = 500
IDLE_TARGET_MIB = 2
CHECKPOINT_TARGET = 10
FORK_TARGET = 20
FILL_GIGABYTE = ("for d in $(seq 100); do mkdir $d; "
                 "head -c 10000000 /dev/urandom | split -b 50000 - $d/; done")
FILL = "for d in $(seq 100); do mkdir $d; for f in $(seq 100); do seq 500 > $d/$f; done; done"


def medians(rounds: list[tuple[float, float]]) -> tuple[float, float]:
    ours, theirs = zip(*rounds)
    return statistics.median(ours), statistics.median(theirs)


def compare_commands() -> bool:
    ours, plain = medians([(measure("run", 300, 1, ["/bin/true"], sandbox="commands")[0],
                            measure("spawn", 300, 1, ["/bin/true"])[0]) for _ in range(ROUNDS)])
    print(f"a command in a held sandbox {ours:.2f} ms, posix_spawn {plain:.2f} ms")
    return summary.compare("A command in a held sandbox", "posix_spawn", plain / ours,
                           COMMAND_TARGET)


def compare_sessions() -> bool:
    def time_command(session: str) -> float:
        os.environ["MEASURE_SESSION"] = session
        try:
            return measure("run", 300, 1, ["true"], sandbox="sessions")[0]
        finally:
            del os.environ["MEASURE_SESSION"]

    ours, plain = medians([(time_command("main"), time_command("")) for _ in range(ROUNDS)])
    print(f"a shell command in a session {ours:.2f} ms, in none {plain:.2f} ms")
    return judge("session's command, times a plain one", f"{ours / plain:.2f}",
                 f"<= {SESSION_TARGET}", ours <= SESSION_TARGET * plain)


def time_jupyter_cell(client: Any) -> float:
    started = time.monotonic()
    client.execute_interactive("1", output_hook=lambda message: None)
    return (time.monotonic() - started) * 1000


def compare_cells() -> bool:
    """The other kernel keeps no history either, so that both do the same work."""
    manager, client = start_new_kernel(extra_arguments=["--HistoryManager.enabled=False"],
                                       stderr=subprocess.DEVNULL)
    os.environ.update(MEASURE_SESSION="main", MEASURE_LANGUAGE="python")
    try:
        ours, theirs = medians([(measure("run", 200, 1, ["1"], sandbox="cells")[0],
                                 statistics.median(time_jupyter_cell(client) for _ in range(200)))
                                for _ in range(ROUNDS)])
    finally:
        del os.environ["MEASURE_SESSION"], os.environ["MEASURE_LANGUAGE"]
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    print(f"a notebook cell {ours:.2f} ms, through jupyter_client {theirs:.2f} ms")
    return judge("a cell, ms more than jupyter_client", f"{ours - theirs:.2f}",
                 f"< {CELL_TARGET_MS}", ours - theirs < CELL_TARGET_MS)


def compare_acquisition() -> bool:
    ours, theirs = medians([(measure("acquire", 40, 1, [f"round{number}-"])[0],
                             measure("spawn", 40, 1, BUBBLEWRAP)[0]) for number in range(ROUNDS)])
    print(f"Acquire {ours:.2f} ms, bubblewrap {theirs:.2f} ms")
    return judge("Acquire, times bubblewrap", f"{ours / theirs:.2f}", "< 1", ours < theirs)


def host_used_mib() -> float:
    """What the kernel cannot simply drop: processes' memory, and its own for them."""
    text = Path("/proc/meminfo").read_text()
    kinds = "AnonPages|Shmem|SUnreclaim|KernelStack|PageTables|Percpu"
    return sum(map(int, re.findall(rf"^(?:{kinds}):\s+(\d+)", text, re.MULTILINE))) / 1024


def weigh_idle() -> bool:
    before = host_used_mib()
    for number in range(IDLE_COUNT):
        measure("run", 1, 1, ["/bin/true"], sandbox=f"idle{number}")
    each = (host_used_mib() - before) / IDLE_COUNT
    return judge(f"each of {IDLE_COUNT} idle sandboxes, MiB", f"{each:.2f}",
                 f"< {IDLE_TARGET_MIB}", each < IDLE_TARGET_MIB)


def time_copy(source: Path) -> float:
    copy = source.with_name("copy")
    started = time.monotonic()
    subprocess.run(["cp", "-a", source, copy], check=True)
    taken_ms = (time.monotonic() - started) * 1000
    shutil.rmtree(copy)
    os.sync()
    return taken_ms


def compare_checkpoints() -> bool:
    sandgate("run", "--sandbox=files", "--shell", FILL)
    [home] = Path(os.environ["SANDGATE_STATE"]).glob("held/*/*/home")
    # As many as are kept, so that each one that is timed also drops the oldest.
    measure("checkpoint", 20, 1, ["files"])
    rounds = []
    for _ in range(ROUNDS):
        sandgate("run", "--sandbox=files", "--shell", "date >> 50/50")
        rounds.append((measure("checkpoint", 1, 1, ["files"])[0], time_copy(home)))
    ours, copy = medians(rounds)
    print(f"a checkpoint of 10,000 files with one changed {ours:.0f} ms, cp -a {copy:.0f} ms")
    return judge("checkpoint, times faster than cp -a", f"{copy / ours:.1f}",
                 f"{CHECKPOINT_TARGET}", copy >= CHECKPOINT_TARGET * ours)


def time_fork(key: str, *checkpoint: str) -> float:
    """Includes the fork's first command, so that no work can hide after the call."""
    started = time.monotonic()
    sandgate("sandbox", "fork", "large", key, *checkpoint)
    sandgate("run", f"--sandbox={key}", "--", "test", "-s", "50/aa")
    return (time.monotonic() - started) * 1000


def compare_forks() -> bool:
    sandgate("run", "--sandbox=large", "--profile=roomy", "--shell", FILL_GIGABYTE)
    [home] = Path(os.environ["SANDGATE_STATE"]).glob("held/*/*/home")
    os.sync()
    first = time_fork("first")
    sandgate("sandbox", "checkpoint", "--name=clean", "large")
    time_fork("named", "clean")
    rounds = []
    for number in range(ROUNDS):
        sandgate("run", "--sandbox=large", "--shell", "date >> 50/aa")
        rounds.append((time_fork(f"live{number}"), time_fork(f"named{number}", "clean"),
                       time_copy(home)))
    live, named, copy = (float(statistics.median(figures)) for figures in zip(*rounds))
    print(f"forks of 1 GB in 20,000 files: the first {first:.0f} ms, after a change {live:.0f} ms, "
          f"of a checkpoint {named:.0f} ms; cp -a {copy:.0f} ms")
    return all([judge(f"{kind}, times faster than cp -a", f"{copy / ours:.1f}", f"{FORK_TARGET}",
                      copy >= FORK_TARGET * ours)
                for kind, ours in {"first fork": first, "fork after a change": live,
                                   "fork of a checkpoint": named}.items()])


def run() -> list[bool]:
    verdicts = []
    for part in (weigh_idle, compare_commands, compare_sessions, compare_cells,
                 compare_acquisition, compare_checkpoints, compare_forks):
        with broker():
            verdicts.append(part())
    return verdicts
