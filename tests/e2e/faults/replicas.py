"""PostgreSQL on three hosts. A commit waits for one of the two standbys."""

import contextlib
import os
import shutil
import signal
import subprocess

import pytest

from support.postgres import PROGRAMS
from support.product import NOBODY, PATIENCE, descendants, wait_for

# Killing a process loses nothing that it wrote, so flushing would only cost time.
SETTINGS = """
listen_addresses = '*'
unix_socket_directories = ''
synchronous_standby_names = 'ANY 1 (walreceiver)'
wal_retrieve_retry_interval = 100ms
wal_keep_size = 1GB
shared_buffers = 32MB
dynamic_shared_memory_type = mmap
fsync = off
"""
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
POSITION = "SELECT greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn()) - '0/0'"


def program(name):
    if PROGRAMS is None or not (PROGRAMS / name).exists():
        pytest.skip("PostgreSQL is not installed; tests/run gets Debian's")
    return PROGRAMS / name


class Server:
    def __init__(self, host, parent):
        self.host = host
        self.site = host.site
        self.folder = parent / host.name
        self.process = None

    def run(self, name, *arguments, check=True):
        return subprocess.run([*self.host.prefix, *AS_NOBODY, program(name), *arguments], cwd="/",
                              env={**self.site.environment, "PGUSER": "sandgate"}, text=True,
                              stdout=subprocess.PIPE, stderr=None if check else subprocess.DEVNULL,
                              check=check, timeout=PATIENCE).stdout.strip()

    def ask(self, *statements):
        """Empty if it does not answer."""
        return self.run("psql", "--host=127.0.0.1", "--dbname=postgres", "-AtqX",
                        *(f"--command={statement}" for statement in statements), check=False)

    def append(self, name, text):
        with (self.folder / name).open("a") as file:
            file.write(text)

    def create(self):
        self.run("initdb", "--no-sync", "--auth=trust", "--username=sandgate", "--encoding=UTF8",
                 "--wal-segsize=1", self.folder)
        self.append("postgresql.conf", SETTINGS)
        self.append("pg_hba.conf", "host all,replication all samenet trust\n")

    def copy(self, primary):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.run("pg_basebackup", f"--host={primary.host.address}", f"--pgdata={self.folder}",
                 "--checkpoint=fast", "--no-sync", "--no-manifest", "--write-recovery-conf")

    def follow(self, primary):
        source = "" if primary is None else f"host={primary.host.address} user=sandgate"
        assert self.ask(f"ALTER SYSTEM SET primary_conninfo = '{source}'",
                        "SELECT pg_reload_conf()") == "t"

    def start(self):
        """In namespaces that take all its processes and shared memory with them."""
        with (self.site.home / f"{self.host.name}.log").open("ab") as log:
            self.process = self.site.spawn(
                [*self.host.prefix, "unshare", "--ipc", "--pid", "--fork", *AS_NOBODY,
                 program("postgres"), "-D", self.folder], stdout=log, stderr=log)
        self.site.cleanup.callback(self.kill)
        wait_for(lambda: self.ask("SELECT 1"))

    def kill(self):
        if self.process.poll() is None:
            os.kill(descendants(self.process.pid)[0], signal.SIGKILL)
            self.process.wait(PATIENCE)


class Replicas:
    def __init__(self, network, site):
        parent = site.home / "postgresql"
        parent.mkdir()
        os.chown(parent, NOBODY, NOBODY)
        self.servers = [Server(network.host(f"database{n}"), parent) for n in range(3)]
        self.primary = self.servers[0]
        self.primary.create()
        self.primary.start()
        for standby in self.standbys:
            standby.copy(self.primary)
            standby.start()
        addresses = ",".join(server.host.address for server in self.servers)
        self.url = f"postgresql://sandgate@{addresses}/postgres"

    @property
    def standbys(self):
        return [server for server in self.servers if server is not self.primary]

    def await_standbys(self):
        streaming = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'"
        wait_for(lambda: self.primary.ask(streaming) == "2")

    @contextlib.contextmanager
    def killed(self):
        self.primary.kill()
        yield
        self.primary.start()
        self.await_standbys()

    def promote(self):
        """Only the standby that is furthest ahead is sure to have every commit."""
        for standby in self.standbys:
            standby.follow(None)
        for standby in self.standbys:
            wait_for(lambda: standby.ask("SELECT count(*) FROM pg_stat_wal_receiver") == "0")
        behind, ahead = sorted(self.standbys, key=lambda standby: int(standby.ask(POSITION)))
        assert ahead.ask("SELECT pg_promote()") == "t"
        behind.follow(ahead)
        self.primary = ahead

    @contextlib.contextmanager
    def failed_over(self):
        """The primary's host goes silent. It comes back as a standby of its successor."""
        former = self.primary
        with former.host.cut_off():
            former.kill()
            self.promote()
            yield
        former.copy(self.primary)
        former.start()
        self.await_standbys()
