"""A site whose state folder is on a small file system of its own."""

import os
import subprocess
from pathlib import Path

import pytest

from support.mounts import after_mounting
from support.product import Site

MIB = 1 << 20


class SmallDiskSite(Site):
    """The file system is mounted only in one private namespace, which outlasts a broker's restart.

    Every program of the site runs in that namespace. The broker's socket is also linked from the
    folder that the mount covers, so callers work as they do on any site. A test reaches the state
    folder's files through `disk`.
    """

    def __init__(self, account: int | None = None, size_mib: int = 500, inodes: int = 32_000,
                 kind: str = "tmpfs") -> None:
        if os.geteuid() != 0:
            pytest.skip("it needs root, to mount a small disk")
        if kind != "tmpfs" and not Path("/dev/loop-control").exists():
            pytest.skip("it needs loop devices, to mount a small disk")
        super().__init__(account)
        self.state.mkdir()
        script = {
            "tmpfs": f"mount -t tmpfs -o size={size_mib}M,nr_inodes={inodes} none state",
            "ext4": f"mkfs.ext4 -q -m 0 -b 4096 -N {inodes} -O ^has_journal disk {size_mib}M >&2\n"
                    "mount -o loop disk state",
        }[kind]
        script += f"\nchown {account or 0}:{account or 0} state; chmod 755 state; echo mounted"
        self.mounter = self.cleanup.enter_context(subprocess.Popen(
            [*after_mounting(script), "cat"], cwd=self.home, env=self.environment,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert self.mounter.stdout.readline() == b"mounted\n"
        self.disk = Path(f"/proc/{self.mounter.pid}/root{self.state}")

        (self.state / "broker.sock").symlink_to(self.disk / "broker.sock")
        self.prefix = ["nsenter", f"--target={self.mounter.pid}", "--mount", f"--wdns={self.home}"]
        if account is not None:
            self.prefix += [f"--setuid={account}", f"--setgid={account}"]

    def identity(self) -> dict:
        """The prefix takes on the account, once it is in the namespace."""
        return {}

    def free(self) -> tuple[int, int]:
        """The free bytes and inodes."""
        facts = os.statvfs(self.disk)
        return facts.f_bavail * facts.f_frsize, facts.f_favail
