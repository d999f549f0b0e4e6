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


def cage_is_possible():
    return os.geteuid() == 0 and any(own_cgroups())


class Cage:
    """Every later command of the site starts in here."""

    def __init__(self, site):
        if not cage_is_possible():
            pytest.skip("it needs root and cgroup v1")
        self.folders = [Path(tempfile.mkdtemp(prefix="sandgate-test-", dir=parent))
                        for parent in own_cgroups()]
        site.cleanup.callback(self.remove)
        entries = "".join(f"echo $$ > {folder}/cgroup.procs; " for folder in self.folders)
        site.prefix = ["sh", "-c", entries + 'exec "$@"', "sh"]

    def processes(self):
        found = set()
        for cgroup in self.folders + self.cgroups():
            with contextlib.suppress(OSError):  # It has just been removed.
                found.update((cgroup / "cgroup.procs").read_text().split())
        return found

    def cgroups(self):
        return [Path(parent, name) for folder in self.folders
                for parent, names, _ in os.walk(folder) for name in names]

    def file(self, name):
        """The control file of that name, in whichever hierarchy has it."""
        return next(folder / name for folder in self.folders if (folder / name).exists())

    def cap_memory(self, size):
        self.file("memory.limit_in_bytes").write_text(str(size))
        self.file("memory.swappiness").write_text("0")

    def cpu_seconds(self):
        return int(self.file("cpuacct.usage").read_text()) / 1e9

    def remove(self):
        for path in sorted(self.cgroups() + self.folders, reverse=True):
            with contextlib.suppress(FileNotFoundError):
                path.rmdir()
