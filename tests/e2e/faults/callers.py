"""Callers who submit the jobs and follow them, and write down what they are told."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from google.protobuf import text_format

from faults.checker import Case, Reading, fingerprint
from faults.line import Line
from faults.workload import marks_split
from support.product import PATIENCE
from support.wire import Refused

CALLER_COUNT = 24
WRITE_BYTES = 48 * 1024
READ_BYTES = 128 * 1024
WAIT_MS = 500


class Attempt:
    """What one caller does about one job."""

    def __init__(self, line, job, case, run_log):
        self.line = line
        self.job = job
        self.case = case
        self.request = job.request(run_log)
        self.deadline = time.monotonic() + PATIENCE

    def call(self, method, **fields):
        if time.monotonic() > self.deadline:
            raise TimeoutError(f"it never got past {method}")
        if self.job.roams:
            self.line.turn()
        return self.line.call(method, **fields)

    def submit(self):
        self.case.job_ids.append(self.call("Jobs/Submit", **self.request).job_id)

    def write(self):
        stdin, offset = self.job.stdin, 0
        while True:
            end = offset + WRITE_BYTES
            answer = self.call("Jobs/Write", job_id=self.case.job_ids[0], offset=offset,
                               data=stdin[offset:end], close=end >= len(stdin))
            if answer.closed:
                return
            offset = answer.next_offset

    def read(self):
        """The streams are put together as they come, from whichever broker answers."""
        streams, position = {}, {}
        while True:
            progress = self.call("Jobs/Read", job_id=self.case.job_ids[0], wait_ms=WAIT_MS,
                                 max_bytes=READ_BYTES, **position)
            if progress.attempt != position.get("attempt"):
                streams = {"stdout": b"", "stderr": b""}
            for chunk in progress.chunks:
                streams[chunk.stream] += chunk.data
            position = {"attempt": progress.attempt, "offsets": progress.next}
            if progress.HasField("result"):
                break
        result = progress.result
        marks, stdout = marks_split(streams["stdout"])
        self.case.readings.append(Reading(
            broker=self.line.broker, verdict=result.verdict, attempts=result.attempts,
            result=text_format.MessageToString(result, as_one_line=True),
            streams=(fingerprint(stdout), fingerprint(streams["stderr"])), marks=marks))

    def follow(self):
        self.line.broker, self.line.stays = self.job.first_broker, False
        self.submit()
        if self.job.stdin_size:
            self.write()
        self.read()

    def ask_again(self):
        for broker in range(len(self.line.addresses)):
            self.line.broker, self.line.stays = broker, True
            self.read()
        self.line.broker = self.job.number % len(self.line.addresses)
        self.submit()


class Callers:
    def __init__(self, fleet):
        self.fleet = fleet
        self.cases = {}
        self.lines = []
        self.own = threading.local()
        self.idle = threading.Semaphore(CALLER_COUNT)
        self.pending = set()
        self.threads = ThreadPoolExecutor(CALLER_COUNT, initializer=self.settle)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.threads.shutdown(cancel_futures=True)
        for line in self.lines:
            line.close()

    @property
    def busy_count(self):
        return len(self.pending)

    def settle(self):
        self.fleet.callers_host.enter()
        self.own.line = Line(self.fleet.addresses, self.fleet.token)
        self.lines.append(self.own.line)

    def perform(self, action, job):
        case = self.cases[job.name]
        try:
            action(Attempt(self.own.line, job, case, self.fleet.run_log))
        except Refused as refusal:
            case.failures.append(f"{refusal.error.code} in {action.__name__}, at {time.time():.3f}")
        except Exception as failure:
            case.failures.append(f"{failure!r} in {action.__name__}, at {time.time():.3f}")
        finally:
            self.pending.remove(job.name)
            self.idle.release()

    def start(self, action, job):
        self.idle.acquire()
        self.pending.add(job.name)
        self.threads.submit(self.perform, action, job)

    def begin(self, jobs):
        """Returns once the last of them has a caller."""
        for job in jobs:
            self.cases[job.name] = Case(job.retries,
                                        (fingerprint(job.stdout), fingerprint(job.stderr)))
            self.start(Attempt.follow, job)

    def ask_again(self, jobs):
        for job in jobs:
            if self.cases[job.name].job_ids:
                self.start(Attempt.ask_again, job)

    def finish(self):
        for _ in range(CALLER_COUNT):
            self.idle.acquire()
        self.idle.release(CALLER_COUNT)

    def listing(self, method, member):
        return self.threads.submit(lambda: list(self.own.line.pages(method, member))).result()
