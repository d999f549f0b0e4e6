"""Batches: streaming, the queue's fairness, and growth."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from rig import BUILD, ROUNDS, broker, judge, measure, peak_mib, sandgate

STREAM_MB = 1000
STREAM_TARGET_MB = 200
WAITING_COUNT = 10_000
WAITING_JOB_MS = 50
GROWTH_TARGET = 1.2
PEAK_TARGET_MIB = 150
CORES = len(os.sched_getaffinity(0))


def seconds_of(command: str) -> float:
    started = time.monotonic()
    subprocess.run(["bash", "-o", "pipefail", "-c", command], check=True, stdin=subprocess.DEVNULL,
                   stdout=subprocess.DEVNULL)
    return time.monotonic() - started


def jobs_write(path: Path, jobs: list[dict[str, object]]) -> Path:
    path.write_text("".join(json.dumps(job) + "\n" for job in jobs))
    return path


def compare_streams() -> bool:
    source = f"head -c {STREAM_MB}MB /dev/zero"
    rounds = [(seconds_of(f"{BUILD}/sandgate run --profile loud -- {source} | cat"),
               seconds_of(f"{source} | cat")) for _ in range(ROUNDS)]
    ours, plain = (STREAM_MB / statistics.median(times) for times in zip(*rounds))
    target = min(STREAM_TARGET_MB, plain / 2)
    print(f"one job's output {ours:.0f} MB/s, a plain pipe {plain:.0f}")
    return judge("streaming, MB/s", f"{ours:.0f}", f"{target:.0f}", ours >= target)


def time_overtaking() -> bool:
    other = sandgate("token", "create", "--name=other", "--role=agent", is_owner=True)
    measure("submit", WAITING_COUNT + 500, 64, ["sleep", f"{WAITING_JOB_MS / 1000}"])
    waits = [json.loads(subprocess.check_output(
        [BUILD / "sandgate", "run", "--json", "-n", "true"],
        env={**os.environ, "SANDGATE_TOKEN": other}
    ))["usage"]["queue_ms"] for _ in range(20)]
    # A slot frees at least this often, with a little for each job's own start.
    target = WAITING_JOB_MS * 1.2
    return judge(f"longest wait behind {WAITING_COUNT} jobs, ms", f"{max(waits):.0f}",
                 f"< {target:.0f}", max(waits) < target)


def time_batch(folder: Path, count: int) -> tuple[float, float]:
    """Give the seconds for each job, and the higher of the client's and the broker's peak MiB."""
    jobs = folder / "many"
    with jobs.open("w") as file:
        file.writelines(f'{{"id": "job/{n}", "argv": ["/bin/true"]}}\n' for n in range(count))
    with broker() as pid:
        started = time.monotonic()
        client = subprocess.Popen([BUILD / "sandgate", "batch", jobs], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(client.pid, 0)
        seconds = time.monotonic() - started
        assert status == 0
        return seconds / count, max(usage.ru_maxrss / 1024, peak_mib(pid))


def watch_growth(count: int) -> list[bool]:
    with tempfile.TemporaryDirectory() as name:
        small, _ = time_batch(Path(name), count // 10)
        large, peak = time_batch(Path(name), count)
    return [
        judge(f"time per line at {count}, times that at a tenth", f"{large / small:.2f}",
              f"< {GROWTH_TARGET}", large < GROWTH_TARGET * small),
        judge("client's or broker's peak, MiB", f"{peak:.0f}", f"< {PEAK_TARGET_MIB}",
              peak < PEAK_TARGET_MIB),
    ]


def run() -> list[bool]:
    with broker():
        streams = compare_streams()
    os.sync()
    with broker():
        return [streams, time_overtaking()]
