"""Run of /bin/true beside posix_spawn, bubblewrap and runc."""

import json
import os
import shutil
import statistics
import subprocess
from pathlib import Path

import summary
from rig import BUBBLEWRAP, BUILD, ROUNDS, broker, judge, measure, resident_mib

IN_FLIGHT = 32
LATENCY_TARGET = 4
THROUGHPUT_TARGET = 3
IDLE_TARGET_MIB = 20
DECISION_TARGET_US = 5
PROFILE_TARGET_MS = 1


def runc_command(bundle: Path, mounts: list[dict[str, object]]) -> list[str]:
    """For a bundle that has its rootfs. It gets runc's own defaults, and a cgroup beneath ours."""
    subprocess.run(["runc", "spec"], cwd=bundle, check=True)
    spec = json.loads((bundle / "config.json").read_text())
    spec["process"].update(args=["/bin/true"], terminal=False)
    spec["mounts"] += mounts
    (bundle / "config.json").write_text(json.dumps(spec))
    # Each container needs a name of its own. The shell is a small part of the time.
    return ["/bin/sh", "-c", f"exec runc --root {bundle}/state run --bundle {bundle} bench-$$"]


def runc_on_host() -> list[str]:
    bundle = Path(os.environ["SANDGATE_CONFIG"]).with_name("bundle")
    (bundle / "rootfs/usr").mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (bundle / "rootfs" / name).symlink_to(f"usr/{name}")
    return runc_command(
        bundle, [{"destination": "/usr", "source": "/usr", "options": ["rbind", "ro"]}])


def compare_speed() -> list[bool]:
    contenders = {
        "posix_spawn": ("spawn", ["/bin/true"], 1000),
        "Sandgate": ("run", ["/bin/true"], 1000),
        "bubblewrap": ("spawn", BUBBLEWRAP, 1000),
    }
    if shutil.which("runc") is not None and os.geteuid() == 0:
        contenders["runc"] = ("spawn", runc_on_host(), 100)
    latencies: dict[str, list[float]] = {name: [] for name in contenders}
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, (how, argv, count) in contenders.items():
            latencies[name].append(measure(how, count // 3, 1, argv)[0])
            rates[name].append(measure(how, count, IN_FLIGHT, argv)[1])

    latency = {name: statistics.median(figures) for name, figures in latencies.items()}
    rate = {name: statistics.median(figures) for name, figures in rates.items()}
    print(f"{'':<14}{'median ms':>10}{f'jobs/s, {IN_FLIGHT} in flight':>24}")
    for name in contenders:
        print(f"{name:<14}{latency[name]:>10.2f}{rate[name]:>24.0f}")
    return [
        summary.compare("/bin/true, latency", "bubblewrap",
                        latency["bubblewrap"] / latency["Sandgate"], LATENCY_TARGET),
        summary.compare("/bin/true, rate", "bubblewrap", rate["Sandgate"] / rate["bubblewrap"],
                        THROUGHPUT_TARGET),
    ]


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


def run() -> list[bool]:
    with broker() as pid:
        idle = resident_mib(pid)
        verdicts = [*compare_speed(), compare_profiles(), time_decisions()]
        verdicts.append(judge("idle broker, MiB", f"{idle:.1f}", f"< {IDLE_TARGET_MIB}",
                              idle < IDLE_TARGET_MIB))
        return verdicts
