"""What the benchmarks share: a broker, the measuring program, and the way to report."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SANDGATE_BUILD", PROJECT / "build"))
CONFIG = """
schema_version: 1
authorization:
  roles:
    agent: {sandbox: {allow: true}, tools: {allow: "*"}, profiles: {allow: "*"}}
profiles:
  loud: {resources: {max_output: 1G}}
  roomy: {resources: {disk: 4G}}
  imaged: {image: small}
  pinned: {workspaces: [repo], access: development, executables: ["true"]}
"""
BUBBLEWRAP = [shutil.which("bwrap") or "bwrap"] + (
    "--unshare-all --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib "
    "--symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp /bin/true"
).split()
ROUNDS = 5


@contextmanager
def broker(settings: str = "", slots: int = len(os.sched_getaffinity(0))) -> Iterator[int]:
    """Serve a new state folder, point this process's clients at it, and give the broker's pid."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("SANDGATE_TOKEN", None)
        config = Path(folder, "sandgate.yaml")
        config.write_text(CONFIG + settings)
        os.environ.update(SANDGATE_CONFIG=str(config), SANDGATE_STATE=f"{folder}/state")
        Path(folder, "repo").mkdir()
        for command in ("policy confirm", "executable approve true --path /bin/true"):
            subprocess.check_output([BUILD / "sandgate", *command.split()])
        serve = [str(BUILD / "sandgate"), "serve", f"--slots={slots}"]
        with subprocess.Popen(serve, stderr=subprocess.PIPE) as server:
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
                server.communicate()


def measure(how: str, count: int, in_flight: int, argv: list[str],
            profile: str = "", sandbox: str = "") -> tuple[float, float]:
    """Give the median latency in milliseconds, and the jobs finished each second."""
    command = [str(BUILD / "tests/measure"), how, str(count), str(in_flight), *argv]
    environment = {**os.environ, "MEASURE_PROFILE": profile, "MEASURE_SANDBOX": sandbox}
    latency, rate = subprocess.check_output(command, text=True, env=environment).split()
    return float(latency), float(rate)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def resident_mib(pid: int, figure: str = "VmRSS") -> float:
    found = re.search(rf"{figure}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found is not None
    return int(found.group(1)) / 1024


def peak_mib(pid: int) -> float:
    return resident_mib(pid, "VmHWM")


def judge(name: str, figure: str, target: str, is_met: bool) -> bool:
    print(f"{name:<58}{figure:>10}   target {target:<8} {'met' if is_met else 'MISSED'}")
    return is_met


def sandgate(*arguments: str, is_owner: bool = False) -> str:
    environment = {name: value for name, value in os.environ.items()
                   if not (is_owner and name == "SANDGATE_TOKEN")}
    return subprocess.check_output([BUILD / "sandgate", *arguments], text=True,
                                   stdin=subprocess.DEVNULL, env=environment)
