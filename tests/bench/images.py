"""A one-shot job on an image, beside 'runc run' on the same files."""

import os
import re
import shutil
import statistics
import subprocess
from pathlib import Path

from jobs import runc_command
from rig import ROUNDS, broker, judge, measure, sandgate

LATENCY_TARGET = 5


def root_fill(root: Path) -> None:
    """The host's /bin/true, and the libraries that it loads."""
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/true"], text=True))
    for path in ["/bin/true", *libraries]:
        copy = root / path.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)


def run() -> list[bool]:
    if os.geteuid() != 0:
        print("Images are measured only as root, which runc needs.")
        return []
    with broker():
        bundle = Path(os.environ["SANDGATE_CONFIG"]).with_name("bundle")
        root_fill(bundle / "rootfs")
        sandgate("image", "add", "small", str(bundle / "rootfs"))
        runc = runc_command(bundle, mounts=[])
        rounds = [(measure("run", 300, 1, ["/bin/true"], "imaged")[0],
                   measure("spawn", 30, 1, runc)[0]) for _ in range(ROUNDS)]
    ours, theirs = (float(statistics.median(figures)) for figures in zip(*rounds))
    print(f"median ms on an image: Sandgate {ours:.2f}, runc {theirs:.2f}")
    return [judge("latency on an image, times lower than runc's", f"{theirs / ours:.2f}",
                  f"{LATENCY_TARGET}", theirs >= LATENCY_TARGET * ours)]
