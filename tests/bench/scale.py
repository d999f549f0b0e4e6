"""One broker with many workers and a long queue. The workers are stand-ins that run nothing."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig import BUILD, broker, free_port, judge, measure, peak_mib, sandgate

WORKERS = 1000
SLOTS = 2
WAITING = 100_000
MEMORY_TARGET_MIB = 300
RATE_TARGETS = {"SQLite": 2500, "PostgreSQL": 1200}
NOBODY = 65534


@contextmanager
def postgres() -> Iterator[str]:
    """A server with its default settings, which flush each commit."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    as_other = ["setpriv", f"--reuid={NOBODY}"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as folder:
        if as_other:
            os.chown(folder, NOBODY, NOBODY)
        subprocess.check_output([*as_other, f"{programs}/initdb", "-Atrust", "-Ubench", "-EUTF8",
                                 f"{folder}/data"], cwd="/")
        start = [*as_other, f"{programs}/postgres", f"-D{folder}/data", f"-k{folder}", "-h", ""]
        url = f"postgresql://bench@/postgres?host={folder}"
        with subprocess.Popen(start, cwd="/", stderr=subprocess.DEVNULL) as server:
            try:
                while subprocess.call([programs / "pg_isready", "-qd", url]) != 0:
                    assert server.poll() is None
                    time.sleep(0.1)
                yield url
            finally:
                server.terminate()


def dispatch(name: str, store: str) -> list[bool]:
    url = f"tcp://127.0.0.1:{free_port()}"
    count = WAITING + WORKERS * SLOTS
    settings = f"store: '{store}'\nlisten: {{nng: '{url}'}}\nbounds: {{waiting_jobs: {count}}}"
    with broker(settings, slots=0) as pid:
        admitted = measure("submit", count, 256, ["/bin/true"])[1]
        token = sandgate("token", "create", "--name=w", "--worker=default", is_owner=True)
        with subprocess.Popen(
            [BUILD / "tests/stand_in", str(WORKERS), str(SLOTS), str(count)], text=True,
            env={"SANDGATE_BROKER": url, "SANDGATE_TOKEN": token}, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as workers:
            assert workers.stdout is not None and workers.stdout.readline() == "full\n"
            rate = float(workers.communicate("\n")[0])
        peak = peak_mib(pid)
    print(f"{name} admits {admitted:.0f} jobs/s")
    return [
        judge(f"{name}: the broker's peak, MiB", f"{peak:.0f}", f"< {MEMORY_TARGET_MIB}",
              peak < MEMORY_TARGET_MIB),
        judge(f"{name}: jobs dispatched each second", f"{rate:.0f}", f"{RATE_TARGETS[name]}",
              rate >= RATE_TARGETS[name]),
    ]


def run() -> list[bool]:
    verdicts = dispatch("SQLite", "sqlite")
    with postgres() as url:
        return verdicts + dispatch("PostgreSQL", url)
