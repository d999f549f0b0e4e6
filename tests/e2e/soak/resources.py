"""What a broker and all beneath it hold at one moment, by program."""

import collections
import os
from pathlib import Path

from support.product import descendants

# The mix has no more kinds of Python job than this.
SNAPSHOTS_MAX = 8


def descriptor_count(process):
    """An executor opens each file of its cgroup on first use, so those are left out once. A worker
    takes and drops a Python snapshot for each kind of job at its own pace, so a few are too."""
    targets = [link.readlink() for link in (process / "fd").iterdir()]
    snapshots = sum(str(target).startswith("/memfd:python") for target in targets)
    return len(targets) - min(snapshots, SNAPSHOTS_MAX) - sum(
        target.is_relative_to("/sys/fs/cgroup") and target.is_file() for target in set(targets))


class Resources:
    """`counts` has what must come back to the same number, and `rss_kib` what must stay level."""

    def __init__(self, site, cage):
        self.counts = collections.Counter(cgroups=len(cage.cgroups()))
        self.rss_kib = collections.Counter()
        self.mounts = {}
        # The cage has the orphans too, and the family tree the zombies.
        for pid in {*map(int, cage.processes()), *descendants(site.broker.pid)}:
            try:
                self.add(Path(f"/proc/{pid}"))
            except OSError:
                self.counts["busy threads"] += 1
        self.counts["mount namespaces"] = len(self.mounts)
        self.counts["mounts"] = sum(self.mounts.values())

    def add(self, process):
        # Whatever is neither of these is a launcher, or was started by one.
        program = {"sandgate-broker": "broker", "sandgate-worker": "worker"}.get(
            (process / "exe").readlink().name, "launcher")
        resident_pages = int((process / "statm").read_text().split()[1])
        self.rss_kib[program] += resident_pages * os.sysconf("SC_PAGESIZE") // 1024
        self.counts[f"{program} processes"] += 1
        self.counts[f"{program} descriptors"] += descriptor_count(process)
        for stat in process.glob("task/*/stat"):
            self.counts["busy threads"] += stat.read_text().rpartition(")")[2].split()[0] != "S"
        self.mounts[(process / "ns/mnt").readlink()] = \
            (process / "mountinfo").read_bytes().count(b"\n")
