"""Running, streaming and mapping jobs, and how refusals look."""

import hashlib
import itertools
import pickle
import random
import signal
import sys

import pytest

import sandgate
from sandgate import Case, File, Job, Limits
from support.product import PROJECT, wait_for

MIB = 1024 * 1024


def test_a_result_has_the_output_and_the_ending(client):
    result = client.run(["sh", "-c", r"cat; echo $WHO >&2; printf '\377'; exit 3"], stdin="é\0",
                        env={"WHO": "me"}, id="mine", labels={"a": "b"})
    assert (result.verdict, result.exit_code, result.signal) == ("failed", 3, None)
    assert (result.stdout, result.stdout_bytes) == ("é\0\ufffd", b"\xc3\xa9\0\xff")
    assert (result.stderr, result.id, result.labels) == ("me\n", "mine", {"a": "b"})
    assert result.usage.wall_ms > 0 and result.enforced["isolation"] == "sandbox"
    with pytest.raises(sandgate.JobFailedError, match="exit code 3. .* ends: me"):
        result.check()


def test_a_job_that_hit_a_limit_has_no_exit_code(client):
    result = client.run(["sleep", "100"], limits=Limits(wall_ms=50))
    assert (result.verdict, result.exit_code, result.limits.wall_ms) == ("wall_limit", None, 50)


def test_input_and_output_larger_than_a_message(client):
    stdin, big = random.randbytes(9 * MIB), random.randbytes(9 * MIB)
    files = {"small": "first", "big": big, "again": big[:MIB], "empty": File(kind="folder"),
             "run": File(b"#!/bin/sh\ncat; sha256sum < big >&2", mode=0o755)}
    result = client.run(["./run"], stdin=stdin, files=files,
                        fetch=["again", "missing", "small", "empty"]).check()
    assert result.stdout_bytes == stdin
    assert result.stderr.split()[0] == hashlib.sha256(big).hexdigest()
    assert result.files["again"].content == big[:MIB] and result.files["small"].content == b"first"
    assert (result.files["missing"].error_number, result.files["empty"].kind) == (2, "folder")


def test_a_job_need_not_read_its_large_input(client):
    assert client.run(["head", "-c3"], stdin=b"x" * 12 * MIB).stdout == "xxx"


def test_cases_small_and_large(client):
    large = "7" * MIB
    cases = [Case("a", "a"), Case(large, large), Case("b", "c"), Case(large), Case("d", "")]
    result = client.run(language="bash", code="cat", cases=cases, files={"first": large})
    assert [case.verdict for case in result.cases] \
        == ["ok", "ok", "wrong_answer", "ok", "wrong_answer"]
    assert [case.stdout for case in result.cases] == ["a", large, "b", large, "d"]
    assert (result.passed, result.total, result.compile) == (3, 5, None)


def test_a_stream_is_live_and_keeps_characters_whole(sandbox):
    script = r"printf 'a\342\202'; until [ -e go ]; do sleep 0.02; done; printf '\254\342'"
    with sandbox.stream(shell=script) as stream:
        first = next(stream)
        assert (first.stream, first.data, first.text) == ("stdout", b"a\xe2\x82", "a")
        sandbox.write_file("go", "")
        assert "".join(output.text for output in stream) == "€\ufffd"
        assert stream.result().stdout == "a€\ufffd"


def test_signals_and_cancelling(client):
    with client.stream(shell="trap 'echo got' USR1; echo up; while :; do sleep 0.02; done") as job:
        assert next(job).text == "up\n"
        job.signal(signal.SIGUSR1)
        assert any(output.text == "got\n" for output in job)
        job.cancel()
        assert job.result().verdict == "cancelled"


def test_leaving_cancels_what_was_run_but_not_what_was_submitted(broker):
    with broker.client() as client:
        with client.stream(["sleep", "1000"]) as left:
            pass
        assert client.watch(left.job_id).result().verdict == "cancelled"
        submitted = client.submit(shell="wc -c; sleep 1000", stdin=b"x" * MIB)
        with client.watch(submitted) as watched:
            assert next(watched).text == f"{MIB}\n"
        forgotten = client.stream(shell="echo up; sleep 1000")
        next(forgotten)
    assert broker.verdict_of(forgotten.job_id) == "cancelled"
    with pytest.raises(sandgate.InvalidError, match="closed"):
        client.whoami()
    with broker.client() as client:
        client.watch(submitted).signal(signal.SIGKILL)
        assert client.watch(submitted).result().signal == signal.SIGKILL


def test_ctrl_c_cancels_the_job(site, broker):
    # A test run in the background starts with SIGINT ignored.
    program = ("import sandgate, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
               "sandgate.Client().run(['sleep', '1000'], id='interrupted')")
    environment = {"PYTHONPATH": f"{PROJECT}/clients/python", "SANDGATE_GRPC": broker.address}
    process = site.spawn([sys.executable, "-Bc", program], broker.token("agent"), environment)
    [job] = wait_for(lambda: broker.jobs_called("interrupted"))
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].endswith(b"KeyboardInterrupt\n")
    assert broker.verdict_of(job) == "cancelled"


def test_a_key_names_one_job(client):
    first, second = (client.run(["date", "+%N"], idempotency_key="once") for _ in range(2))
    assert (first.job_id, first.stdout) == (second.job_id, second.stdout)
    with pytest.raises(sandgate.ConflictError):
        client.run(["true"], idempotency_key="once")


def test_map_keeps_order_and_runs_side_by_side(client, sandbox):
    waits = Job(shell="until [ -e go ]; do sleep 0.02; done; echo waited", sandbox=sandbox.key)
    jobs = [waits, *(Job(["echo", str(number)]) for number in range(20)),
            Job(["true"], profile="none", id="refused"), Job(["touch", "go"], sandbox=sandbox.key)]
    results = list(client.map(jobs, concurrency=4))
    assert [result.stdout for result in results[:21]] \
        == ["waited\n", *(f"{number}\n" for number in range(20))]
    refused, last = results[21:]
    assert (refused.id, refused.verdict, refused.exit_code) == ("refused", "error", None)
    assert refused.error.code == "profile.unknown" and last.ok


def test_map_waits_out_a_quota(broker):
    with broker.client("narrow", retry_for=0) as client:
        results = client.map((Job(["echo", "-n", str(n)]) for n in range(6)), concurrency=6)
        assert "".join(result.check().stdout for result in results) == "012345"


def test_map_reads_jobs_lazily_and_cancels_the_rest(client, broker):
    jobs = itertools.chain([Job(["true"])], itertools.repeat(Job(["sleep", "999"], id="endless")))
    results = client.map(jobs, concurrency=2)
    assert next(results).ok
    wait_for(lambda: broker.jobs_called("endless"))
    results.close()
    assert {broker.verdict_of(job) for job in broker.jobs_called("endless")} == {"cancelled"}


def test_a_denial_is_typed_and_the_client_goes_on(broker):
    with broker.client("coder") as client:
        with pytest.raises(sandgate.DeniedError) as raised:
            client.run(shell="true")
        copy = pickle.loads(pickle.dumps(raised.value))
        assert (type(copy), copy.code, copy.category, copy.target, copy.retryable) \
            == (sandgate.DeniedError, "authz.denied", "denied", "shell", False)
        assert "(coder)" in copy.message and copy.resolution in str(copy)
        assert [result.verdict for result in client.map([Job(shell="true")])] == ["denied"]
        assert client.run(language="bash", code="echo yes").stdout == "yes\n"
        assert client.filter("tool", ["shell", "code"]) == ["code"]
        assert client.authorize("sandbox") and not client.authorize("tool", "shell")


@pytest.mark.parametrize("token, code", [("", "auth.required"), ("wrong", "auth.invalid_token")])
def test_a_bad_token_ends_even_a_map(broker, token, code):
    with sandgate.Client(broker.address, token=token) as client:
        with pytest.raises(sandgate.UnauthenticatedError) as raised:
            list(client.map([Job(["true"])]))
    assert raised.value.code == code


def test_calling_for_someone_else(broker):
    with broker.client("service") as service:
        member = service.on_behalf_of("member", channel="web")
        assert (member.whoami().name, member.whoami().user_role) == ("service", "agent")
        assert member.run(["wc", "-c"], stdin=b"x" * MIB).stdout == f"{MIB}\n"
        with pytest.raises(sandgate.DeniedError, match="guest"):
            service.on_behalf_of("visitor").run(["true"])


@pytest.mark.parametrize("fields, target", [
    ({"argv": "ls -l"}, "argv"),
    ({"argv": ["sleep", 1]}, "argv"),
    ({"shell": "true", "env": {"A": 1}}, "env"),
    ({"shell": "true", "limits": {"wall_ms": 1}}, "limits"),
    ({"shell": "true", "limits": Limits(wall_ms=-1)}, "limits"),
    ({"shell": "true", "stdin": 5}, "stdin"),
    ({"shell": "true", "files": ["a"]}, "files"),
    ({"shell": "true", "cwd": "\udc80"}, "cwd"),
    ({"language": "klingon", "code": "x"}, "klingon"),
])
def test_bad_input_is_named(client, fields, target):
    with pytest.raises(sandgate.InvalidError) as raised:
        client.run(**fields)
    assert raised.value.target == target


def test_large_input_is_a_file_and_source_may_be_bytes(client):
    code = "# coding: latin-1\nimport os; print('é', os.fstat(0).st_size, __file__)"
    result = client.run(language="python", code=code.encode("latin-1"), code_name="app",
                        stdin=b"a" * 2 * MIB, files={"big": b"b" * MIB})
    assert result.stdout == f"é {2 * MIB} /sandbox/app.py\n"


def test_a_files_time_goes_there_and_back(client):
    result = client.run(["true"], files={"a": File(modified_ns=10**18 + 1)}, fetch=["a"])
    assert result.files["a"].modified_ns == 10**18 + 1


def test_an_empty_list_of_cases_is_refused(client):
    with pytest.raises(sandgate.InvalidError, match="any program would pass"):
        client.run(["true"], cases=[])


def test_errors_give_the_cure(broker, sandbox):
    with pytest.raises(sandgate.InvalidError, match=r"write_file\(\)"):
        sandbox.upload("big", b"a" * 9_000_000)
    sandbox.checkpoint()
    with sandbox.fork() as fork, pytest.raises(sandgate.NotFoundError, match="starts with none"):
        fork.restore()
    with sandgate.Client(broker.address, token="") as stranger:
        with pytest.raises(sandgate.SandgateError, match="sandgate token create"):
            stranger.run(["true"])
