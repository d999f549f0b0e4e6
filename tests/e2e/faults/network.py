"""Hosts that are network namespaces, on a bridge in another. Nothing joins them to the real one."""

import contextlib
import ctypes
import os
import subprocess

import pytest

CLONE_NEWNET = 0x40000000
NOWHERE = "02:00:00:00:00:00"


class Namespace:
    """It lasts as long as the site."""

    def __init__(self, site):
        self.site = site
        holder = site.spawn(["unshare", "--net", "sh", "-c", "echo made; exec cat"],
                            stdin=subprocess.PIPE)
        if not holder.stdout.readline():
            pytest.skip(f"it needs network namespaces: {holder.stderr.read().decode()}")
        self.pid = holder.pid
        self.path = f"/proc/{self.pid}/ns/net"
        self.prefix = ["nsenter", f"--net={self.path}"]

    def ip(self, *commands):
        subprocess.run([*self.prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True,
                       env=self.site.environment, check=True, capture_output=True)

    def enter(self):
        """Move the calling thread here, for good."""
        with open(self.path) as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET) != 0:
                raise OSError(ctypes.get_errno(), "setns")


class Host(Namespace):
    def __init__(self, switch, name, address):
        super().__init__(switch.site)
        self.switch = switch
        self.name = name
        self.address = address
        switch.ip(f"link add name {name} type veth peer name eth0 netns {self.pid}",
                  f"link set dev {name} master hub up")
        self.ip(f"address add {address}/24 dev eth0", "link set dev eth0 up", "link set dev lo up")

    @contextlib.contextmanager
    def cut_off(self):
        """Packets to and from it vanish, and neither side is told."""
        self.switch.ip(f"link set dev {self.name} nomaster")
        yield
        self.switch.ip(f"link set dev {self.name} master hub")

    @contextlib.contextmanager
    def unheard_by(self, other):
        """Only its packets to that host vanish. It still does what it is asked."""
        self.ip(f"neighbour replace {other.address} lladdr {NOWHERE} dev eth0 nud permanent")
        yield
        self.ip(f"neighbour delete {other.address} dev eth0")


class Network:
    def __init__(self, site):
        if os.geteuid() != 0:
            pytest.skip("it needs root, to make network namespaces")
        self.switch = Namespace(site)
        self.host_count = 0
        try:
            self.switch.ip("link add name hub type bridge", "link set dev hub up",
                           "link add name probe type veth peer name probed")
        except subprocess.CalledProcessError as failure:
            pytest.skip(f"it needs a kernel with bridges and veth: {failure.stderr}")

    def host(self, name):
        self.host_count += 1
        return Host(self.switch, name, f"192.0.2.{self.host_count}")
