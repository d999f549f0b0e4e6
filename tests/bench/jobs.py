"""Measure Run of /bin/true beside bubblewrap and posix_spawn, and the broker's memory.

The broker has a configuration, so every job is made with a token, passes a role, is stored with
its key and audit record, and has a cgroup. Exits with 1 if a target is missed.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

BUILD = Path(os.environ.get("SANDGATE_BUILD", Path(__file__).resolve().parents[2] / "build"))
CONFIG = """
schema_version: 1
authorization:
  roles:
    agent: {sandbox: {allow: true}, tools: {allow: [exec]}, profiles: {allow: "*"}}
profiles:
  pinned: {workspaces: [repo], access: development, executables: ["true"]}
"""
BUBBLEWRAP = (
    "--unshare-all --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib "
    "--symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp"
).split()
ROUNDS = 5
IN_FLIGHT = 32
LATENCY_TARGET = 2.5
THROUGHPUT_TARGET = 2.0
IDLE_TARGET_MIB = 20
GROWTH_TARGET_MIB = 1
DECISION_TARGET_US = 5
PROFILE_TARGET_MS = 1


@contextmanager
def broker() -> Iterator[int]:
    """Serve a new state folder, point this process's clients at it, and give the broker's pid."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "sandgate.yaml")
        config.write_text(CONFIG)
        os.environ.update(SANDGATE_CONFIG=str(config), SANDGATE_STATE=f"{folder}/state")
        Path(folder, "repo").mkdir()
        for command in ("policy confirm", "executable approve true --path /bin/true"):
            subprocess.check_output([BUILD / "sandgate", *command.split()])
        with subprocess.Popen([BUILD / "sandgate", "serve"], stderr=subprocess.PIPE) as server:
            try:
                assert server.stderr is not None
                line = server.stderr.readline().decode()
                if "Ready" not in line:
                    sys.exit(f"The benchmark needs a cgroup. The broker said: {line}")
                create = "token create --name bench --role agent".split()
                token = subprocess.check_output([BUILD / "sandgate", *create], text=True)
                os.environ["SANDGATE_TOKEN"] = token
                yield server.pid
            finally:
                server.terminate()


def measure(how: str, count: int, in_flight: int, argv: list[str],
            profile: str = "") -> tuple[float, float]:
    """Give the median latency in milliseconds, and the jobs finished each second."""
    command = [str(BUILD / "tests/measure"), how, str(count), str(in_flight), *argv]
    environment = {**os.environ, "MEASURE_PROFILE": profile}
    latency, rate = subprocess.check_output(command, text=True, env=environment).split()
    return float(latency), float(rate)


def resident_mib(pid: int) -> float:
    found = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found is not None
    return int(found.group(1)) / 1024


def judge(name: str, figure: str, target: str, is_met: bool) -> bool:
    print(f"{name:<42}{figure:>10}   target {target:<8} {'met' if is_met else 'MISSED'}")
    return is_met


def compare_speed() -> list[bool]:
    contenders = {
        "sandgate": ("run", ["/bin/true"]),
        "bubblewrap": ("spawn", [shutil.which("bwrap") or "bwrap", *BUBBLEWRAP, "/bin/true"]),
        "posix_spawn": ("spawn", ["/bin/true"]),
    }
    latencies: dict[str, list[float]] = {name: [] for name in contenders}
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, (how, argv) in contenders.items():
            latencies[name].append(measure(how, 300, 1, argv)[0])
            rates[name].append(measure(how, 1000, IN_FLIGHT, argv)[1])

    latency = {name: statistics.median(figures) for name, figures in latencies.items()}
    rate = {name: statistics.median(figures) for name, figures in rates.items()}
    print(f"{'':<14}{'median ms':>10}{f'jobs/s, {IN_FLIGHT} in flight':>24}")
    for name in contenders:
        print(f"{name:<14}{latency[name]:>10.2f}{rate[name]:>24.0f}")
    quicker = latency["bubblewrap"] / latency["sandgate"]
    more = rate["sandgate"] / rate["bubblewrap"]
    return [
        judge("latency, times lower than bubblewrap's", f"{quicker:.2f}", f"{LATENCY_TARGET}",
              quicker >= LATENCY_TARGET),
        judge("throughput, times bubblewrap's", f"{more:.2f}", f"{THROUGHPUT_TARGET}",
              more >= THROUGHPUT_TARGET),
    ]


def watch_memory(pid: int, count: int) -> bool:
    sizes = []
    for _ in range(10):
        measure("run", count // 10, IN_FLIGHT, ["/bin/true"])
        sizes.append(resident_mib(pid))
    print(f"broker MiB after each tenth of {count} jobs:", *(f"{size:.1f}" for size in sizes))
    growth = sizes[-1] - sizes[0]
    return judge("growth after the first tenth, MiB", f"{growth:.2f}", f"< {GROWTH_TARGET_MIB}",
                 growth < GROWTH_TARGET_MIB)


def compare_profiles() -> bool:
    added = statistics.median(
        measure("run", 300, 1, ["true"], "pinned")[0] - measure("run", 300, 1, ["/bin/true"])[0]
        for _ in range(ROUNDS))
    return judge("a workspace and a pinned program add, ms", f"{added:.2f}",
                 f"< {PROFILE_TARGET_MS}", added < PROFILE_TARGET_MS)


def time_decisions() -> bool:
    rounds = subprocess.check_output([BUILD / "tests/decide"]).split()
    microseconds = statistics.median(map(int, rounds)) / 1000
    return judge("a decision with 1,000 roles, microseconds", f"{microseconds:.2f}",
                 f"< {DECISION_TARGET_US}", microseconds < DECISION_TARGET_US)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory-jobs", type=int, default=100_000, metavar="N",
                        help="how many jobs to watch the broker's memory over; 0 for none")
    arguments = parser.parse_args()

    print(f"Linux {os.uname().release}, {len(os.sched_getaffinity(0))} cores")
    with broker() as pid:
        idle = resident_mib(pid)
        verdicts = [*compare_speed(), compare_profiles(), time_decisions()]
        verdicts.append(judge("idle broker, MiB", f"{idle:.1f}", f"< {IDLE_TARGET_MIB}",
                              idle < IDLE_TARGET_MIB))
        if arguments.memory_jobs > 0:
            verdicts.append(watch_memory(pid, arguments.memory_jobs))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
