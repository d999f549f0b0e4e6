"""Runs the real programs, each test in a home of its own."""

import contextlib
import functools
import itertools
import json
import os
import random
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path

from support.wire import PATIENCE, Caller

PROJECT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("SANDGATE_BUILD", PROJECT / "build"))
PROGRAMS = ["sandgate", "sandgate-broker", "sandgate-worker", "sandgate-launcher",
            "sandgate-builder"]
IS_SANITIZED = b"libasan" in (BUILD / "sandgate").read_bytes()[:8192 * 4]
NOBODY = 65534

ROLES = """
schema_version: 1
enforcement: best_effort
authorization:
  roles:
    agent: {sandbox: {allow: true}, tools: {allow: "*"}, profiles: {allow: "*"}}
    guest: {sandbox: {allow: false}, tools: {allow: [upload]}}
"""

# Entries for `languages` that choose the Go and Rust that tests/run installs. A job's usual PATH
# starts with /usr/local, where a host may have others, such as a rustup that needs its user's home.
PACKAGED_TOOLCHAINS = """
languages:
  go: {runtime: /usr}
  rust: {runtime: /usr}
"""


def wait_for(condition):
    """Return the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited event never came"
        time.sleep(0.02)
    return value


def port_candidates():
    """Below those that the kernel hands out by itself, and apart for each process of a test run."""
    first = 10_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 44 * 500
    ports = list(range(first, first + 500))
    random.shuffle(ports)
    return itertools.cycle(ports)


PORTS = port_candidates()


def free_port():
    for port in itertools.islice(PORTS, 500):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is free")


def descendants(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in listing.read_text().split():
                found += [int(child), *descendants(child)]
    return found


def peak_mib(pid):
    """Nothing under the sanitizers, which keep what is freed."""
    status = Path(f"/proc/{pid}/status").read_text()
    return 0 if IS_SANITIZED else int(status.split("VmHWM:")[1].split()[0]) / 1024


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class Daemon:
    """A broker or a worker, with its standard error in a file."""

    def __init__(self, site, arguments, token=None):
        self.log_path = Path(tempfile.mkstemp(dir=site.home, suffix=".log")[1])
        with self.log_path.open("wb") as log:
            self.process = site.start(*arguments, token=token, stdout=log, stderr=log)
        self.pid = self.process.pid

    @property
    def log(self):
        return self.log_path.read_text()

    def await_log(self, text):
        wait_for(lambda: self.process.poll() is not None or text in self.log)
        assert text in self.log

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self):
        self.process.kill()
        self.process.wait(PATIENCE)


class Site:
    """A home with a state folder. Leaving it ends every process that was started through it."""

    # Every broker of a site that is made while this is "gvisor" runs all its jobs under gVisor.
    isolation = "sandbox"

    def __init__(self, account=None, parent=None):
        self.account = account
        self.home = Path(tempfile.mkdtemp(prefix="sandgate-test-", dir=parent)).resolve()
        self.state = self.home / "state"
        self.config = self.home / ".config/sandgate/sandgate.yaml"
        self.programs = BUILD
        self.prefix = []
        self.store_url = None
        self.cleanup = contextlib.ExitStack()
        reports = f"log_path={self.home}/sanitizer"
        self.environment = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8", "HOME": str(self.home),
            "TMPDIR": str(self.home), "SANDGATE_STATE": str(self.state), "ASAN_OPTIONS": reports,
            "LSAN_OPTIONS": f"suppressions={self.home}/leaks.supp:print_suppressions=0",
            "UBSAN_OPTIONS": f"{reports}:halt_on_error=1:print_stacktrace=1",
            "SANDGATE_ISOLATION": self.isolation,
        }
        if "SANDGATE_RUNSC" in os.environ:
            self.environment["SANDGATE_RUNSC"] = os.environ["SANDGATE_RUNSC"]
        self.home.chmod(0o755)
        shutil.copy(PROJECT / "tests/leaks.supp", self.home)
        if account is not None:
            os.chown(self.home, account, account)
            # The build folder may be closed to other users.
            self.programs = self.home / "bin"
            self.programs.mkdir()
            for name in PROGRAMS:
                shutil.copy(BUILD / name, self.programs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cleanup.close()
        reports = [path.read_text() for path in self.home.glob("sanitizer.*")]
        for log in self.home.glob("*.log"):
            print(log.read_text(errors="replace"))
        shutil.rmtree(self.home)
        # LeakSanitizer says this of a thread that ends while it looks. It is no finding.
        findings = [line for report in reports for line in report.splitlines()
                    if line and "Unable to get registers from thread" not in line]
        assert not findings, "\n".join(reports)

    def write(self, name, content):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        for made in [path, *path.parents]:
            if self.account is not None and made.is_relative_to(self.home):
                os.chown(made, self.account, self.account)
        return path

    def identity(self):
        if self.account is None:
            return {}
        return {"user": self.account, "group": self.account, "extra_groups": []}

    def spawn(self, argv, token=None, env=None, **options):
        environment = {**self.environment, **(env or {})}
        if token is not None:
            environment["SANDGATE_TOKEN"] = token
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE,
                   "stderr": subprocess.PIPE, "cwd": self.home, **options}
        options.update(self.identity())
        process = subprocess.Popen([*self.prefix, *argv], env=environment, **options)
        self.cleanup.callback(self.end, self.cleanup.enter_context(process))
        return process

    @staticmethod
    def end(process):
        """A daemon that is hurried leaves its sandboxes to finish saving, so they are awaited."""
        left = []
        for ending in (process.terminate, process.terminate, process.kill):
            ending()
            try:
                process.wait(0.2 if ending == process.kill else 10)
            except subprocess.TimeoutExpired:
                left += descendants(process.pid)
        with contextlib.suppress(AssertionError):
            wait_for(lambda: not any(map(is_alive, left)))

    def start(self, *arguments, **options):
        return self.spawn([self.programs / "sandgate", *arguments], **options)

    def command(self, *arguments, stdin=None, **options):
        """Run a command to its end. `out` and `err` are its output as text."""
        process = self.start(*arguments, **options,
                             stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE)
        stdout, stderr = process.communicate(stdin, PATIENCE)
        done = subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)
        done.out = (stdout or b"").decode(errors="replace")
        done.err = stderr.decode(errors="replace")
        return done

    def output(self, *arguments, **options):
        """The output of a command that must succeed."""
        done = self.command(*arguments, **options)
        assert done.returncode == 0, done.err
        return done.out

    def shell(self, text, *arguments, **options):
        return self.output("run", *arguments, "--shell", text, **options)

    def result(self, *arguments, **options):
        return json.loads(self.command("run", "--json", *arguments, **options).stdout)

    def listing(self, *arguments, **options):
        lines = self.output(*arguments, "--json", **options).splitlines()
        return [json.loads(line) for line in lines]

    def submit(self, text, *arguments, **options):
        return self.output("submit", *arguments, "--shell", text, **options).strip()

    def wait(self, job_id, **options):
        return json.loads(self.command("wait", "--json", job_id, **options).stdout)

    def await_output(self, job_id, text, **options):
        wait_for(lambda: text in self.command("logs", job_id, **options).out)

    def batch(self, jobs, *arguments, **options):
        """The results, in the order of the jobs."""
        text = "".join(json.dumps(job) + "\n" for job in jobs)
        done = self.command("batch", *arguments, "-", stdin=text.encode(), **options)
        return sorted(map(json.loads, done.stdout.splitlines()), key=lambda result: result["line"])

    def serve(self, config=None, slots=2):
        if self.store_url is not None:
            self.write(self.config.with_name("sandgate.local.yaml"), f"store: '{self.store_url}'")
            if config is None and not self.config.exists():
                config = "schema_version: 1\nenforcement: best_effort"
        if config is not None:
            self.write(self.config, config)
        broker = Daemon(self, ["serve", f"--slots={slots}", "--drain-time=1ms"])
        broker.await_log("Ready")
        return broker

    def worker(self, *arguments, token=None):
        return Daemon(self, ["worker", "--slots=2", "--drain-time=1ms", *arguments], token)

    def token(self, role, name=None, *arguments):
        return self.output("token", "create", "--name", name or role, "--role", role,
                           *arguments).strip()

    @functools.cached_property
    def owner_token(self):
        """To another account's broker, this process is a stranger."""
        return "" if self.account is None else self.token("owner")

    def caller(self, token="", url=None):
        token = token or self.owner_token
        return self.cleanup.enter_context(Caller(url or f"ipc://{self.state}/broker.sock", token))

    def status(self):
        return json.loads(self.output("status", "--json"))

    def query(self, sql):
        if self.store_url is not None:
            from support import postgres

            return postgres.select(self.store_url, sql)
        with contextlib.closing(sqlite3.connect(self.state / "data/sandgate.db")) as store:
            store.row_factory = sqlite3.Row
            with store:
                return [dict(row) for row in store.execute(sql)]

    def stored_bytes(self):
        """All that the state folder and the logs hold."""
        paths = [*self.state.rglob("*"), *self.home.glob("*.log")]
        return b"".join(path.read_bytes() for path in paths if path.is_file())
