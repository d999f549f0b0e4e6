"""Run of /bin/true beside bubblewrap and posix_spawn, and the broker's memory."""

import statistics
import subprocess

from rig import BUBBLEWRAP, BUILD, ROUNDS, broker, judge, measure, resident_mib

IN_FLIGHT = 32
LATENCY_TARGET = 2.5
THROUGHPUT_TARGET = 2.0
IDLE_TARGET_MIB = 20
GROWTH_TARGET_MIB = 1
DECISION_TARGET_US = 5
PROFILE_TARGET_MS = 1


def compare_speed() -> list[bool]:
    contenders = {
        "sandgate": ("run", ["/bin/true"]),
        "bubblewrap": ("spawn", BUBBLEWRAP),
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


def run(memory_jobs: int) -> list[bool]:
    with broker() as pid:
        idle = resident_mib(pid)
        verdicts = [*compare_speed(), compare_profiles(), time_decisions()]
        verdicts.append(judge("idle broker, MiB", f"{idle:.1f}", f"< {IDLE_TARGET_MIB}",
                              idle < IDLE_TARGET_MIB))
        return verdicts + ([watch_memory(pid, memory_jobs)] if memory_jobs > 0 else [])
