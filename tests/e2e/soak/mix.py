"""What callers do during the soak. Each activity checks its answers, and leaves nothing held."""

import json

from support.listeners import LISTENERS, GrpcCaller, HttpCaller, NngCaller
from support.product import ROLES, wait_for

# Retention is short, so that the store levels off as it does after a day.
POLICY = ROLES + """
profiles: {default: {resources: {tasks: %d}}}
bounds: {result_retention: 20s, audit_retention: 20s, checkpoints: 2, reconnect: 50ms}
"""
CALLERS = {"nng": NngCaller, "grpc": GrpcCaller, "http": HttpCaller}
LIMITS = [
    ("wall_limit", {"shell": "sleep 100", "limits": {"wall_ms": 30}}),
    ("cpu_limit", {"shell": "while :; do :; done", "limits": {"cpu_ms": 20}}),
    ("memory_limit", {"shell": "head -c 64M /dev/zero | tail", "limits": {"memory_mib": 16}}),
    ("task_limit", {"shell": "echo 1 2 3 4 5 6 7 8 | xargs -n1 -P8 sleep", "limits": {"tasks": 5}}),
    ("disk_limit", {"shell": "head -c 2M /dev/zero > f", "limits": {"disk_mib": 1}}),
    ("output_limit", {"argv": ["yes"], "limits": {"output_kib": 64}}),
]


class Visit:
    """One activity's connection, through a listener that its dice choose."""

    def __init__(self, site, dice):
        self.site, self.dice = site, dice
        self.listener = dice.choice(LISTENERS)
        self.name = f"n{dice.getrandbits(64):x}"

    def connect(self, token=None):
        return CALLERS[self.listener](self.site.place(self.listener), token or self.site.agent)

    def run(self, **job):
        with self.connect() as caller:
            return caller.call("Jobs/Run", idempotency_key=self.name, **job)

    def verdict_of(self, job_id):
        with self.connect() as caller:
            return wait_for(lambda: caller.call("Jobs/Get", job_id=job_id).result.verdict)


def argv_jobs(visit):
    with visit.connect() as caller:
        for number in range(10):
            result = caller.call("Jobs/Run", argv=["echo", str(number)], labels={visit.name: "x"})
            assert result.stdout == f"{number}\n"


def shell_job(visit):
    result = visit.run(shell="sleep 100 & echo $NAME >&2; exit 3", env={"NAME": visit.name})
    assert (result.exit_code, result.stderr) == (3, visit.name + "\n")


def python_job(visit):
    assert visit.run(language="python", code="print(input()[::-1])", stdin="ab").stdout == "ba\n"


def terminal_job(visit):
    assert visit.run(shell="stty size", tty={"rows": 5, "columns": 9}).stdout == "5 9\r\n"


def missing_program(visit):
    assert visit.run(argv=[visit.name]).error.code == "job.program_not_found"


def streamed_input(visit):
    data = visit.dice.randbytes(visit.dice.randrange(1, 300_000))
    with visit.connect() as reader, visit.connect() as writer:
        messages = reader.stream("Jobs/Stream", argv=["cat"], stdin_open=True)
        writer.call("Jobs/Write", job_id=next(messages).job_id, data=data, close=True)
        assert b"".join(chunk.data for message in messages for chunk in message.chunks) == data


def files(visit):
    data = visit.dice.randbytes(visit.dice.randrange(1, 200_000))
    result = visit.run(argv=["cp", "in/a", "b"], fetch=["b"],
                       files=[{"path": "in/a", "content_bytes": data}])
    assert result.files[0].content_bytes == data


def cases(visit):
    result = visit.run(language="python", code="print(int(input()) * 2)",
                       cases=[{"stdin": str(n), "expected_stdout": "4"} for n in (2, 3, 2)])
    assert (result.verdict, result.passed) == ("wrong_answer", 2)


def limit_hit(visit):
    verdict, job = visit.dice.choice(LIMITS)
    assert visit.run(**job).verdict == verdict


def cancel(visit):
    with visit.connect() as caller:
        job_id = caller.call("Jobs/Submit", shell="echo up; sleep 100",
                             wait_ms=visit.dice.choice([0, 30_000])).job_id
        caller.call("Jobs/Cancel", job_id=job_id)
    assert visit.verdict_of(job_id) == "cancelled"


def hang_up(visit):
    with visit.connect() as caller:
        messages = caller.stream("Jobs/Stream", shell="seq 20000; sleep 100",
                                 idempotency_key=visit.dice.choice(["", visit.name]))
        job_id = next(messages).job_id
        messages.close()
    assert visit.verdict_of(job_id) == "cancelled"


def refusals(visit):
    with visit.connect(visit.site.guest) as guest, visit.connect(visit.name) as stranger, \
            visit.connect() as caller:
        assert guest.refusal("Jobs/Run", shell=visit.name).code == "authz.denied"
        assert stranger.refusal("Jobs/Run", shell="true").category == "unauthenticated"
        assert caller.refusal("Jobs/Run", body=b"\xff\xff").code == "request.malformed"
        assert caller.refusal("Jobs/Get", job_id=visit.name).code == "job.not_found"


def held_sandbox(visit):
    with visit.connect() as caller:
        def call(method, **fields):
            return caller.call(method, sandbox=visit.name, **fields)

        call("Sandboxes/WriteFile", path="a/f", content="one")
        call("Jobs/Submit", shell="sleep 100", background=True)
        first = call("Sandboxes/Checkpoint").checkpoint
        call("Sandboxes/EditFile", path="a/f", old_text="one", new_text="two")
        assert call("Sandboxes/Grep", pattern="tw.").matches[0].path == "a/f"
        call("Sandboxes/Restore", checkpoint=first)
        assert call("Sandboxes/Upload", path="g", content="!").synced
        if visit.dice.random() < 0.5:
            call("Sandboxes/Stop")
        assert call("Jobs/Run", shell="cat a/f g").stdout == "one!"
        call("Sandboxes/Release")


def compat_route(visit):
    with HttpCaller(visit.site.place("http"), visit.site.agent) as caller:
        _, answer = caller.fetch("/run_code", json.dumps({"language": "bash", "code": "echo hi"}))
        assert answer["run_result"]["stdout"] == "hi\n"
        assert caller.send("/healthz", verb="GET").status == 200


def reload(visit):
    """The file is replaced in one step, since another reload may be reading it."""
    site = visit.site
    listeners = site.config.read_text().partition("\nlisten:")[2]
    policy = POLICY % visit.dice.randrange(100, 200)
    site.write(visit.name, f"{policy}\nlisten:{listeners}").rename(site.config)
    with NngCaller(f"ipc://{site.state}/broker.sock", "") as owner:
        owner.call("Admin/Reload")
        owner.call("Jobs/List", all_owners=True, page_size=10)


ACTIVITIES = [argv_jobs, shell_job, python_job, terminal_job, missing_program, streamed_input,
              files, cases, limit_hit, cancel, hang_up, refusals, held_sandbox, compat_route,
              reload]
