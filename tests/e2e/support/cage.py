"""Version 1 cgroups beneath the test's own, to see all that a command leaves behind."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest

CONTROLLERS = {"memory", "pids", "cpu", "cpuacct"}


def own_cgroups():
    mounts = [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        for fields in mounts:
            is_ours = CONTROLLERS & set(names.split(",")) & set(fields[-1].split(","))
            if fields[-3] == "cgroup" and is_ours:
                yield Path(fields[4], os.path.relpath(path, fields[3]))


class Cage:
    """Every later command of the site starts in here."""

    def __init__(self, site):
        parents = list(own_cgroups())
        if not parents or os.geteuid() != 0:
            pytest.skip("it needs root and cgroup v1")
        self.folders = [Path(tempfile.mkdtemp(prefix="sandgate-test-", dir=parent))
                        for parent in parents]
        site.cleanup.callback(self.remove)
        entries = "".join(f"echo $$ > {folder}/cgroup.procs; " for folder in self.folders)
        site.prefix = ["sh", "-c", entries + 'exec "$@"', "sh"]

    def processes(self):
        return {pid for folder in self.folders for listing in folder.rglob("cgroup.procs")
                for pid in listing.read_text().split()}

    def cgroups(self):
        return [path for folder in self.folders for path in folder.rglob("*") if path.is_dir()]

    def remove(self):
        for path in sorted(self.cgroups() + self.folders, reverse=True):
            with contextlib.suppress(FileNotFoundError):
                path.rmdir()
