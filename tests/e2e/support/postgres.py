"""A throwaway PostgreSQL server on a Unix socket."""

import itertools
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.product import NOBODY, wait_for

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)


class Postgres:
    def __init__(self):
        if PROGRAMS is None or not (PROGRAMS / "postgres").exists():
            pytest.skip("PostgreSQL is not installed; tests/run gets Debian's")
        self.folder = Path(tempfile.mkdtemp(prefix="sandgate-postgres-"))
        self.numbers = itertools.count()
        # It refuses to run as root.
        self.options = {"cwd": "/", "env": {}}
        if os.geteuid() == 0:
            os.chown(self.folder, NOBODY, NOBODY)
            self.options.update(user=NOBODY, group=NOBODY, extra_groups=[])
        subprocess.run(
            [PROGRAMS / "initdb", "--no-sync", "-Atrust", "-Utest", "-EUTF8", self.folder / "data"],
            check=True,
            capture_output=True,
            **self.options,
        )
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [
                    PROGRAMS / "postgres",
                    "-D",
                    self.folder / "data",
                    "-k",
                    self.folder,
                    "-h",
                    "",
                    "-F",
                ],
                stderr=log,
                **self.options,
            )
        wait_for(
            lambda: subprocess.run(
                [PROGRAMS / "pg_isready", "-q", "-d", self.url("postgres")]
            ).returncode
            == 0
        )

    def stop(self):
        self.process.send_signal(2)
        self.process.wait()

    def url(self, name):
        return f"postgresql://test@/{name}?host={self.folder}"

    def new_database(self):
        name = f"store{next(self.numbers)}"
        execute(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)


def execute(url, sql):
    return subprocess.check_output([PROGRAMS / "psql", "-XAtq", url, "-c", sql], text=True)


def select(url, sql):
    return json.loads(execute(url, f"SELECT coalesce(json_agg(t), '[]') FROM ({sql}) t"))
