"""One caller takes all that it can of each resource. Every call of a modest caller succeeds.

Both callers have the role that `sandgate init` writes. The seed chooses the order of the greedy
caller's steps, and the order, listeners and contents of the modest caller's calls.
"""

import contextlib
import random
import socket
import struct
import uuid
from concurrent.futures import ThreadPoolExecutor

from support.listeners import LISTENERS, OpenSite
from support.held import Held
from support.product import wait_for
from support.small_disk import MIB, SmallDiskSite
from support.wire import Refused

CONNECTIONS = 128
DENIALS = 4000

# These two are lowered so that the test reaches them quickly. All else has its default.
BOUNDS = f"bounds: {{connections: {CONNECTIONS}, kept_audit: 1M}}\n"


class SharedSite(SmallDiskSite, OpenSite):
    """A broker on a 500 MiB disk, with every listener open."""


class GreedyCaller:
    """Each step uses up one resource and keeps it. It asserts that it met a bound."""

    def __init__(self, site):
        self.site = site
        self.token = site.token("agent", "greedy")
        self.caller = site.caller(self.token)
        self.bytes_sandbox = Held(site, self.token)
        self.inodes_sandbox = Held(site, self.token)
        self.hanging_jobs = []
        for sandbox in (self.bytes_sandbox, self.inodes_sandbox):
            sandbox.call("Acquire")

    def steps(self):
        return [self.fill_disk, self.fill_inodes, self.fill_slots, self.fill_sandboxes,
                self.fill_connections, self.fill_audit]

    def fill_disk(self):
        assert self.bytes_sandbox.run("head -c 1G /dev/zero > big").verdict != "ok"
        for attempt in range(3):
            with contextlib.suppress(Refused):
                self.bytes_sandbox.call("Fork", new_sandbox=f"fork-{attempt}")
            with contextlib.suppress(Refused):
                self.bytes_sandbox.run(f"head -c 1G /dev/zero > big-{attempt}")

    def fill_inodes(self):
        result = self.inodes_sandbox.run("mkdir many && cd many && seq 200000 | xargs touch")
        assert result.verdict != "ok"

    def fill_slots(self):
        for text in ["sleep 600"] * 10 + ["while :; do :; done"] * 2:
            self.hanging_jobs.insert(0, self.caller.call("Jobs/Submit", shell=text).job_id)

    def fill_sandboxes(self):
        for number in range(600):
            try:
                self.caller.call("Sandboxes/Acquire", sandbox=f"spare-{number}")
            except Refused:
                return
        raise AssertionError("no bound on one caller's sandboxes was met")

    def fill_connections(self):
        stalled_message = b"\x00SP\x00\x00\x30\x00\x00" + struct.pack(">Q", 95 * MIB)
        first_bytes = {"nng": stalled_message, "grpc": b"PRI * HTTP/2.0\r\n", "http": b"POST /"}
        for _ in range(CONNECTIONS + 16):
            for listener, port in self.site.ports.items():
                with contextlib.suppress(OSError):
                    connection = socket.create_connection(("127.0.0.1", port))
                    self.site.cleanup.enter_context(connection).sendall(first_bytes[listener])

    def fill_audit(self):
        for number in range(DENIALS):
            self.caller.refusal("Jobs/Run", profile="forbidden", shell=f"{number} {'x' * 200}")

    def clean_up(self):
        """It can still cancel its jobs and delete its files."""
        for job_id in self.hanging_jobs:
            assert not self.caller.call("Jobs/Get", job_id=job_id).result.verdict
        for job_id in self.hanging_jobs:
            self.caller.call("Jobs/Cancel", job_id=job_id)
        self.bytes_sandbox.shell("rm -f big*")
        self.inodes_sandbox.shell("rm -rf many")


class ModestCaller:
    """Each call raises if it fails or gives a wrong answer."""

    def __init__(self, site, chance):
        self.site = site
        self.chance = chance
        self.token = site.token("agent", "modest")
        self.sandbox = Held(site, self.token)
        self.job_ids = []
        self.sandbox.call("Acquire")

    def make_calls(self):
        calls = [self.run_job, self.use_sandbox, self.use_new_sandbox, self.restore_checkpoint]
        for call in self.chance.sample(calls, len(calls)):
            call(self.chance.randbytes(8).hex())

    def run_job(self, word):
        with self.site.enter(self.chance.choice(LISTENERS), self.token) as caller:
            result = caller.call("Jobs/Run", shell=f"echo {word} > note; cat note",
                                 idempotency_key=word)
        assert (result.verdict, result.stdout) == ("ok", f"{word}\n")
        self.job_ids.append(result.job_id)

    def use_sandbox(self, word):
        self.sandbox.call("WriteFile", path="note", content=word)
        assert self.sandbox.shell("head -c 1M /dev/zero > data; sleep 0.2; cat note") == word

    def use_new_sandbox(self, word):
        sandbox = Held(self.site, self.token, uuid.uuid4().hex)
        assert sandbox.shell(f"touch {word}; ls") == f"{word}\n"
        sandbox.call("Release")
        sandbox.caller.close()

    def restore_checkpoint(self, word):
        self.sandbox.shell(f"echo {word} > saved")
        self.sandbox.call("Checkpoint")
        self.sandbox.shell("rm saved")
        self.sandbox.call("Restore")
        assert self.sandbox.shell("cat saved") == f"{word}\n"


def test_a_greedy_caller_does_not_disturb_a_modest_one(account, pytestconfig):
    chance = random.Random(pytestconfig.getoption("seed"))
    with SharedSite(account) as site, ThreadPoolExecutor(1) as background:
        site.output("init")
        site.open(site.config.read_text() + BOUNDS)
        greedy, modest = GreedyCaller(site), ModestCaller(site, chance)
        modest.make_calls()

        for step in chance.sample(greedy.steps(), len(greedy.steps())):
            print("The greedy caller starts", step.__name__)
            running = background.submit(step)
            modest.make_calls()
            running.result()
            modest.make_calls()

        owner = site.caller()
        wait_for(lambda: count_records(owner, principal="greedy", outcome="denied") < DENIALS)
        for job_id in modest.job_ids:
            assert count_records(owner, principal="modest", job_id=job_id) > 0
        greedy.clean_up()


def count_records(caller, **filters):
    count, page_token = 0, ""
    while True:
        page = caller.call("Admin/ListAudit", page_size=500, page_token=page_token, **filters)
        count += sum(record.count for record in page.records)
        if not (page_token := page.next_page_token):
            return count
